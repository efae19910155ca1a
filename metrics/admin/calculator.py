"""The calculator: what caching costs and saves, before there is any traffic."""

from decimal import Decimal
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.utils.http import urlencode
from msgspec.structs import replace

from metrics.accounting.pricing import PriceBook
from metrics.admin.charts import Chart, Mark, Series
from prefixledger.calculator import Estimate, Scenario, calculate
from prefixledger.errors import BadInput
from prefixledger.values import convert
from registry.admin.forms import Form, choices
from registry.admin.site import Request, site
from registry.templatetags.ui import percent, usd

STEPS = 50
USUAL: dict[str, Any] = {
    "model": "claude-sonnet-4-6",
    "prefix_tokens": 20_000,
    "turn_tokens": 400,
    "stable_share": 100,
    "calls_per_day": 10_000,
    "arrivals": "even",
    "cache": "short",
}
PRESETS = {
    "A stable prefix": USUAL,
    "A clock on top": USUAL | {"stable_share": 0},
    "Quiet traffic": USUAL | {"calls_per_day": 96},
}


def slider(low: int, high: int) -> forms.NumberInput:
    return forms.NumberInput({"data-low": low, "data-high": high})


class ScenarioForm(Form):
    prefix_tokens = forms.IntegerField(widget=slider(100, 500_000))
    turn_tokens = forms.IntegerField(label="New tokens on each call", widget=slider(10, 100_000))
    stable_share = forms.FloatField(
        label="Stable share, in percent", min_value=0, max_value=100, widget=slider(0, 100)
    )
    calls_per_day = forms.FloatField(label="Calls a day", widget=slider(1, 10_000_000))
    arrivals = forms.ChoiceField(choices=choices(["even", "random"]))
    cache = forms.ChoiceField(label="Lifetime", choices=choices(["short", "long", "none"]))
    model = forms.CharField(required=False, help_text="Or give prices, in USD per million tokens.")
    input_price = forms.FloatField(required=False)
    read_price = forms.FloatField(required=False)
    write_price = forms.FloatField(required=False)

    def clean_stable_share(self) -> float:
        return float(self.cleaned_data["stable_share"] / 100)


@site.page("calculator/", "calculator")
def calculator(request: Request) -> HttpResponse:
    form = ScenarioForm(USUAL | request.GET.dict())
    context: dict[str, Any] = {
        "title": "Calculator",
        "form": form,
        "presets": {name: urlencode(values) for name, values in PRESETS.items()},
    }
    if form.is_valid():
        try:
            context |= _results(convert(form.cleaned_data, Scenario))
        except BadInput as refusal:
            form.refuse(refusal)
    return render(request, "admin/calculator.html", context)


def _results(scenario: Scenario) -> dict[str, Any]:
    price = PriceBook().price(scenario.model) if scenario.model else None
    rates = price.rates(scenario.prefix_tokens + scenario.turn_tokens) if price else None
    estimate = calculate(scenario, rates)
    shares = [step / STEPS for step in range(STEPS + 1)]
    curve = [calculate(replace(scenario, stable_share=share), rates) for share in shares]
    chart = Chart(
        title="Input cost a day, by the stable share of the prefix",
        axis="Stable share",
        labels=[f"{share:.0%}" for share in shares],
        series=[
            _series("With caching", [point.cost_usd for point in curve]),
            _series("Without caching", [point.list_usd for point in curve]),
        ],
        marks=_marks(scenario, estimate, curve),
        unit="usd",
    )
    return {"estimate": estimate, "chart": chart, "monthly": estimate.saved_usd * 30}


def _series(name: str, costs: list[Decimal]) -> Series:
    return Series(name, [float(cost) for cost in costs], [usd(cost) for cost in costs])


def _marks(scenario: Scenario, estimate: Estimate, curve: list[Estimate]) -> list[Mark]:
    shares = {"You": scenario.stable_share}
    # On a quiet path no share pays, since nothing is read back.
    if estimate.break_even_share and curve[-1].saved_usd > 0:
        shares[f"Break-even {percent(estimate.break_even_share)}"] = estimate.break_even_share
    return [
        Mark((share * STEPS + 0.5) / (STEPS + 1), label)
        for label, share in sorted(shares.items(), key=lambda item: item[1])
    ]
