"""The calculator: what caching costs and saves, before there is any traffic."""

from decimal import Decimal
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.utils.http import urlencode
from msgspec.structs import replace

from dashboard.components.charts import Chart, ChartMark, ChartSeries
from dashboard.components.formatting import percent, usd
from dashboard.components.forms import PageForm, make_choices
from dashboard.site import AdminRequest, site
from metrics.events.pricing import PriceBook
from prefixledger.cache.calculator import CostEstimate, Scenario, estimate_cost
from prefixledger.documents.json_values import convert_value

CURVE_STEPS = 50
DEFAULTS: dict[str, Any] = {
    "model": "claude-sonnet-4-6",
    "prefix_tokens": 20_000,
    "turn_tokens": 400,
    "stable_share": 100,
    "calls_per_day": 10_000,
    "arrivals": "even",
    "cache": "short",
}
PRESETS = {
    "A stable prefix": DEFAULTS,
    "A clock on top": DEFAULTS | {"stable_share": 0},
    "Quiet traffic": DEFAULTS | {"calls_per_day": 96},
}


def make_slider(low: int, high: int) -> forms.NumberInput:
    return forms.NumberInput({"data-low": low, "data-high": high})


class ScenarioForm(PageForm):
    prefix_tokens = forms.IntegerField(widget=make_slider(100, 500_000))
    turn_tokens = forms.IntegerField(
        label="New tokens on each call", widget=make_slider(10, 100_000)
    )
    stable_share = forms.FloatField(
        label="Stable share, in percent", min_value=0, max_value=100, widget=make_slider(0, 100)
    )
    calls_per_day = forms.FloatField(label="Calls a day", widget=make_slider(1, 10_000_000))
    arrivals = forms.ChoiceField(choices=make_choices(["even", "random"]))
    cache = forms.ChoiceField(label="Lifetime", choices=make_choices(["short", "long", "none"]))
    model = forms.CharField(required=False, help_text="Or give prices, in USD per million tokens.")
    input_price = forms.FloatField(required=False)
    read_price = forms.FloatField(required=False)
    write_price = forms.FloatField(required=False)

    def clean_stable_share(self) -> float:
        return float(self.cleaned_data["stable_share"] / 100)


@site.page("calculator/", "calculator")
def show_calculator(request: AdminRequest) -> HttpResponse:
    form = ScenarioForm(DEFAULTS | request.GET.dict())
    context: dict[str, Any] = {
        "title": "Calculator",
        "form": form,
        "presets": {name: urlencode(values) for name, values in PRESETS.items()},
    }
    if form.is_valid():
        with form.catch_refusals():
            context |= _calculate_results(convert_value(form.cleaned_data, Scenario))
    return render(request, "dashboard/calculator.html", context)


def _calculate_results(scenario: Scenario) -> dict[str, Any]:
    price = PriceBook().get_price(scenario.model) if scenario.model else None
    rates = price.rates(scenario.prefix_tokens + scenario.turn_tokens) if price else None
    estimate = estimate_cost(scenario, rates)
    shares = [step / CURVE_STEPS for step in range(CURVE_STEPS + 1)]
    curve = [estimate_cost(replace(scenario, stable_share=share), rates) for share in shares]
    chart = Chart(
        title="Input cost a day, by the stable share of the prefix",
        axis="Stable share",
        labels=[f"{share:.0%}" for share in shares],
        series=[
            _make_series("With caching", [point.cost_usd for point in curve]),
            _make_series("Without caching", [point.list_usd for point in curve]),
        ],
        marks=_make_marks(scenario, estimate, curve),
        unit="usd",
    )
    return {"estimate": estimate, "chart": chart, "monthly": estimate.saved_usd * 30}


def _make_series(name: str, costs: list[Decimal]) -> ChartSeries:
    return ChartSeries(name, [float(cost) for cost in costs], [usd(cost) for cost in costs])


def _make_marks(
    scenario: Scenario, estimate: CostEstimate, curve: list[CostEstimate]
) -> list[ChartMark]:
    shares = {"You": scenario.stable_share}
    # With too few calls nothing is read from the cache, so there is no break-even point.
    if estimate.break_even_share and curve[-1].saved_usd > 0:
        shares[f"Break-even {percent(estimate.break_even_share)}"] = estimate.break_even_share
    return [
        ChartMark((share * CURVE_STEPS + 0.5) / (CURVE_STEPS + 1), label)
        for label, share in sorted(shares.items(), key=lambda item: item[1])
    ]
