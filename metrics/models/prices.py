from decimal import Decimal

from django.core.validators import MinValueValidator
from django.db import models


def _make_rate_field(help_text: str = "", *, optional: bool = False) -> models.DecimalField:
    return models.DecimalField(
        max_digits=12,
        decimal_places=6,
        validators=[MinValueValidator(Decimal(0))],
        null=optional,
        blank=optional,
        help_text=f"USD per million tokens. {help_text}".strip(),
    )


class Price(models.Model):
    """A team's own price for a model, which replaces the published one from its date on."""

    model = models.CharField(max_length=200, help_text="The model's id, exactly as events give it.")
    since = models.DateField(help_text="The first day, in UTC, on which it applies.")
    input = _make_rate_field()
    read = _make_rate_field("If empty, it keeps its listed ratio to input.", optional=True)
    write = _make_rate_field("If empty, it keeps its listed ratio to input.", optional=True)
    write_long = _make_rate_field("If empty, it keeps its listed ratio to write.", optional=True)
    output = _make_rate_field()

    class Meta:
        constraints = [models.UniqueConstraint("model", "since", name="one_price_a_day")]
        ordering = ["model", "since"]

    def __str__(self) -> str:
        return f"{self.model} from {self.since}"


class LoadedPriceList(models.Model):
    """A data file of genai-prices that an admin loaded. There is at most one."""

    content = models.BinaryField()
    digest = models.CharField(help_text="The SHA-256 of the content.")
    as_of = models.DateField()
    bundled_version = models.CharField(help_text="Of genai-prices, when this was loaded.")
    loaded_by = models.CharField()
    loaded_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"the price list of {self.as_of}"
