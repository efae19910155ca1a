import uuid
from decimal import Decimal

import django.contrib.postgres.fields
import django.core.validators
import django.db.models.deletion
import django.db.models.expressions
import django.db.models.functions.comparison
import django.db.models.functions.math
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import registry.clock


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("registry", "0003_guarded_fragments"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Bookmark",
            fields=[
                (
                    "prefix",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        serialize=False,
                        to="registry.prefix",
                    ),
                ),
                ("release_id", models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Labels",
            fields=[
                (
                    "id",
                    models.BigIntegerField(
                        help_text="A digest of the rest.", primary_key=True, serialize=False
                    ),
                ),
                ("model", models.TextField()),
                ("provider", models.TextField()),
                ("tariff", models.TextField()),
                ("environment", models.TextField()),
                ("caller", models.TextField()),
                ("key", models.TextField()),
                ("miss_reason", models.TextField()),
            ],
            options={
                "verbose_name_plural": "labels",
            },
        ),
        migrations.CreateModel(
            name="Outline",
            fields=[
                (
                    "version",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="outline",
                        serialize=False,
                        to="registry.version",
                    ),
                ),
                ("traits", models.TextField(help_text="As JSON.")),
            ],
        ),
        migrations.CreateModel(
            name="Seal",
            fields=[
                ("quarter", models.IntegerField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("purged", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Verdict",
            fields=[
                (
                    "release",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="verdict",
                        serialize=False,
                        to="registry.release",
                    ),
                ),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("better", "better"),
                            ("same", "same"),
                            ("worse", "worse"),
                            ("too_little_data", "too little data"),
                        ]
                    ),
                ),
                ("units", models.IntegerField()),
                ("baseline_units", models.IntegerField()),
                ("reuse_rate", models.FloatField(null=True)),
                ("baseline_reuse_rate", models.FloatField(null=True)),
                (
                    "low",
                    models.FloatField(
                        help_text="Of the 99% interval of the change in reuse rate.", null=True
                    ),
                ),
                ("high", models.FloatField(null=True)),
                (
                    "cost_ratio",
                    models.FloatField(
                        help_text="Input cost per call over the baseline's.", null=True
                    ),
                ),
                ("calls", models.BigIntegerField(help_text="Of both sides, when it was judged.")),
                (
                    "settled",
                    models.BooleanField(
                        help_text="The watch has seen all the calls that it looks at."
                    ),
                ),
                ("judged_at", models.DateTimeField(default=registry.clock.now)),
            ],
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("worse", "A release is worse"),
                            ("drop", "A drop with no release"),
                            ("spend", "A swing in spend"),
                        ]
                    ),
                ),
                ("subject", models.TextField()),
                ("text", models.TextField()),
                ("created_at", models.DateTimeField(db_index=True, default=registry.clock.now)),
                (
                    "prefix",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="alerts",
                        to="registry.prefix",
                    ),
                ),
                (
                    "release",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="alert",
                        to="registry.release",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Batch",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("source", models.CharField(help_text="The route that it came by.")),
                (
                    "received_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now),
                ),
                ("stored_at", models.DateTimeField(null=True)),
                ("latest_event_at", models.DateTimeField(null=True)),
                ("accepted", models.IntegerField()),
                ("refused", models.IntegerField()),
                ("refusals", models.JSONField(help_text="The first few, as {line, reason}.")),
                ("payload", models.BinaryField(null=True)),
                ("attempts", models.IntegerField(default=0)),
                ("error", models.TextField(blank=True)),
                (
                    "account",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "batches",
            },
        ),
        migrations.CreateModel(
            name="Calibration",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("model", models.TextField()),
                ("tokens", models.BigIntegerField()),
                (
                    "measured",
                    models.BooleanField(
                        help_text="False while the size rests on a local estimate."
                    ),
                ),
                (
                    "history_share",
                    models.FloatField(
                        help_text="Of the input past the prefix, what its hits read.", null=True
                    ),
                ),
                ("estimate", models.BigIntegerField(help_text="The local count.")),
                ("least_input", models.IntegerField()),
                (
                    "stable_share",
                    models.FloatField(help_text="Ahead of a per-request variable.", null=True),
                ),
                ("lifetime", models.IntegerField(help_text="Seconds.")),
                ("sample", models.BinaryField()),
                (
                    "until",
                    models.FloatField(
                        help_text="When the sample's last call came, once full.", null=True
                    ),
                ),
                (
                    "prefix",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="registry.prefix",
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="calibrations",
                        to="registry.version",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Dirty",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("prefix_id", models.IntegerField(help_text="0 for unattributed traffic.")),
                (
                    "quarters",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.IntegerField(), size=None
                    ),
                ),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "batch",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="dirty",
                        to="metrics.batch",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Edition",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("monday", models.DateField()),
                ("revision", models.PositiveIntegerField()),
                (
                    "prefix_ids",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.IntegerField(),
                        help_text="A reader must be able to see all.",
                        size=None,
                    ),
                ),
                (
                    "fingerprint",
                    models.CharField(help_text="Of the figures that it was made from."),
                ),
                ("content", models.TextField(help_text="The report as JSON.")),
                ("created_at", models.DateTimeField(default=registry.clock.now)),
                (
                    "prefix",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="registry.prefix",
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="registry.team",
                    ),
                ),
            ],
            options={
                "ordering": ["monday", "revision"],
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "digest",
                        "input",
                        "named_id",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("time", models.FloatField(help_text="Unix seconds.")),
                ("digest", models.BigIntegerField(help_text="Of the response id.")),
                ("conversation", models.BigIntegerField(null=True)),
                ("task", models.BigIntegerField(null=True)),
                ("variant", models.BigIntegerField(null=True)),
                ("cache_scope", models.BigIntegerField(null=True)),
                (
                    "quarter",
                    models.GeneratedField(
                        db_persist=True,
                        expression=django.db.models.functions.comparison.Cast(
                            django.db.models.functions.math.Floor(
                                django.db.models.expressions.CombinedExpression(
                                    models.F("time"), "/", models.Value(900)
                                )
                            ),
                            models.IntegerField(),
                        ),
                        output_field=models.IntegerField(),
                    ),
                ),
                ("named_id", models.IntegerField(help_text="The prefix that the event named.")),
                (
                    "prefix_id",
                    models.IntegerField(
                        help_text="Where it counts: named, mapped, 0, or -1 if merged."
                    ),
                ),
                ("version_id", models.IntegerField(help_text="As named.")),
                ("release_id", models.IntegerField(help_text="As named.")),
                ("input", models.IntegerField(help_text="Uncached, read and written together.")),
                ("read", models.IntegerField()),
                ("written", models.IntegerField()),
                ("written_long", models.IntegerField()),
                ("output", models.IntegerField()),
                ("tail", models.IntegerField()),
                ("reported", models.BooleanField()),
                (
                    "extra",
                    models.BooleanField(
                        help_text="A pass billed beside a call, and so not a request."
                    ),
                ),
                ("drift", models.BooleanField()),
                (
                    "conflict",
                    models.BooleanField(help_text="Its id also came with another input count."),
                ),
                (
                    "caller_given",
                    models.BooleanField(help_text="If not, the caller is the agent that sent it."),
                ),
                ("success", models.BooleanField(null=True)),
                (
                    "media",
                    models.TextField(
                        help_text="Audio and image tokens, which have their own prices."
                    ),
                ),
                (
                    "labels",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="metrics.labels",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Mapping",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("caller", "Caller"),
                            ("key", "Provider key, project or workspace"),
                        ]
                    ),
                ),
                ("value", models.CharField(max_length=200)),
                (
                    "prefix",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="mappings",
                        to="registry.prefix",
                    ),
                ),
            ],
            options={
                "ordering": ["kind", "value"],
            },
        ),
        migrations.CreateModel(
            name="Miss",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("start", models.DateTimeField()),
                ("daily", models.BooleanField()),
                ("model", models.TextField()),
                ("environment", models.TextField(help_text="Empty if unknown.")),
                (
                    "cause",
                    models.TextField(
                        choices=[
                            ("too_short", "too_short"),
                            ("not_marked", "not_marked"),
                            ("drift", "drift"),
                            ("variable", "variable"),
                            ("release", "release"),
                            ("model_switch", "model_switch"),
                            ("expired", "expired"),
                            ("unexplained", "unexplained"),
                        ]
                    ),
                ),
                (
                    "estimated",
                    models.BooleanField(help_text="Rests on a local count or an assumed history."),
                ),
                ("provider_reason", models.TextField()),
                ("tokens", models.BigIntegerField()),
                (
                    "cost_usd",
                    models.DecimalField(
                        decimal_places=12,
                        help_text="What was paid for the tokens, less their read price.",
                        max_digits=36,
                        null=True,
                    ),
                ),
                (
                    "prefix",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        help_text="Null for unattributed traffic.",
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="registry.prefix",
                    ),
                ),
                (
                    "release",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        help_text="Null if the version was never released.",
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="registry.release",
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        help_text="Null before adoption.",
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="registry.version",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Organisation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("provider", models.CharField()),
                (
                    "key_variable",
                    models.CharField(
                        help_text="The environment variable that holds its admin key."
                    ),
                ),
                (
                    "read_until",
                    models.DateTimeField(help_text="The end of the newest bucket read.", null=True),
                ),
                (
                    "polled_at",
                    models.DateTimeField(help_text="When a poll last succeeded.", null=True),
                ),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("failures", models.IntegerField(default=0, help_text="Since the last success.")),
                ("error", models.TextField(blank=True)),
            ],
            options={
                "ordering": ["provider", "key_variable"],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("provider"), models.F("key_variable"), name="one_organisation"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Bucket",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("start", models.DateTimeField(db_index=True)),
                (
                    "key",
                    models.TextField(
                        help_text="The provider's id for the key. Empty for console use."
                    ),
                ),
                ("workspace", models.TextField(help_text="Or project. Empty for the default one.")),
                ("model", models.TextField()),
                ("tariff", models.TextField()),
                (
                    "reported",
                    models.BooleanField(help_text="Whether the provider gave cache fields."),
                ),
                ("uncached", models.BigIntegerField()),
                ("read", models.BigIntegerField()),
                ("written", models.BigIntegerField()),
                ("written_long", models.BigIntegerField()),
                ("output", models.BigIntegerField()),
                (
                    "input",
                    models.GeneratedField(
                        db_persist=True,
                        expression=django.db.models.expressions.CombinedExpression(
                            django.db.models.expressions.CombinedExpression(
                                models.F("uncached"), "+", models.F("read")
                            ),
                            "+",
                            models.F("written"),
                        ),
                        output_field=models.BigIntegerField(),
                    ),
                ),
                (
                    "organisation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="buckets",
                        to="metrics.organisation",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Price",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "model",
                    models.CharField(
                        help_text="The model's id, exactly as events give it.", max_length=200
                    ),
                ),
                (
                    "since",
                    models.DateField(help_text="The first day, in UTC, on which it applies."),
                ),
                (
                    "input",
                    models.DecimalField(
                        decimal_places=6,
                        help_text="USD per million tokens.",
                        max_digits=12,
                        validators=[django.core.validators.MinValueValidator(Decimal("0"))],
                    ),
                ),
                (
                    "read",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        help_text="USD per million tokens. Empty means the input price.",
                        max_digits=12,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(Decimal("0"))],
                    ),
                ),
                (
                    "write",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        help_text="USD per million tokens. Empty means the input price.",
                        max_digits=12,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(Decimal("0"))],
                    ),
                ),
                (
                    "write_long",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        help_text="USD per million tokens. Empty means the write price.",
                        max_digits=12,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(Decimal("0"))],
                    ),
                ),
                (
                    "output",
                    models.DecimalField(
                        decimal_places=6,
                        help_text="USD per million tokens.",
                        max_digits=12,
                        validators=[django.core.validators.MinValueValidator(Decimal("0"))],
                    ),
                ),
            ],
            options={
                "ordering": ["model", "since"],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("model"), models.F("since"), name="one_price_a_day"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Rollup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("start", models.DateTimeField()),
                ("daily", models.BooleanField()),
                ("model", models.TextField()),
                ("environment", models.TextField(help_text="Empty if unknown.")),
                ("caller", models.TextField(help_text="Empty if unknown.")),
                (
                    "inferred",
                    models.BooleanField(help_text="The release timeline placed these calls."),
                ),
                ("first_at", models.FloatField(help_text="Of the first call, in Unix seconds.")),
                ("last_at", models.FloatField(help_text="Of the last call, in Unix seconds.")),
                ("requests", models.IntegerField()),
                ("hit_requests", models.IntegerField()),
                ("unreported_requests", models.IntegerField()),
                ("unpriced_requests", models.IntegerField()),
                (
                    "completed_tasks",
                    models.IntegerField(help_text="Each at the last call to report its success."),
                ),
                (
                    "input_tokens",
                    models.BigIntegerField(help_text="Uncached, read and written together."),
                ),
                ("read_tokens", models.BigIntegerField()),
                ("write_tokens", models.BigIntegerField()),
                ("output_tokens", models.BigIntegerField()),
                ("reusable_tokens", models.BigIntegerField(help_text="Read and missed together.")),
                (
                    "estimated_tokens",
                    models.BigIntegerField(help_text="Missed tokens that rest on an estimate."),
                ),
                ("cost_usd", models.DecimalField(decimal_places=12, max_digits=36, null=True)),
                (
                    "list_usd",
                    models.DecimalField(
                        decimal_places=12,
                        help_text="What the same calls would cost with no caching.",
                        max_digits=36,
                        null=True,
                    ),
                ),
                (
                    "read_usd",
                    models.DecimalField(
                        decimal_places=12,
                        help_text="The part of the cost paid for read tokens.",
                        max_digits=36,
                        null=True,
                    ),
                ),
                (
                    "missed_usd",
                    models.DecimalField(
                        decimal_places=12,
                        help_text="The part paid for missed tokens.",
                        max_digits=36,
                        null=True,
                    ),
                ),
                (
                    "output_usd",
                    models.DecimalField(
                        decimal_places=12,
                        help_text="The part paid for output.",
                        max_digits=36,
                        null=True,
                    ),
                ),
                (
                    "task_usd",
                    models.DecimalField(
                        decimal_places=12,
                        help_text="The part paid for calls that name a task.",
                        max_digits=36,
                        null=True,
                    ),
                ),
                (
                    "avoidable_usd",
                    models.DecimalField(
                        decimal_places=12,
                        help_text="What missed tokens cost above their read price.",
                        max_digits=36,
                        null=True,
                    ),
                ),
                (
                    "prefix",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        help_text="Null for unattributed traffic.",
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="registry.prefix",
                    ),
                ),
                (
                    "release",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        help_text="Null if the version was never released.",
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="registry.release",
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        help_text="Null before adoption.",
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="registry.version",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="AdviceSheet",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("first_day", models.DateField(help_text="In UTC, as is the last.")),
                ("last_day", models.DateField()),
                (
                    "release_id",
                    models.BigIntegerField(help_text="The prefix's latest at the time, or 0."),
                ),
                ("requests", models.BigIntegerField()),
                (
                    "cost_usd",
                    models.FloatField(
                        help_text="With `requests`, shows when the figures have moved."
                    ),
                ),
                ("items", models.JSONField()),
                (
                    "prefix",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="registry.prefix",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        models.F("first_day"),
                        models.F("last_day"),
                        models.F("prefix"),
                        name="one_advice_sheet",
                    )
                ],
            },
        ),
        migrations.AddIndex(
            model_name="batch",
            index=models.Index(
                condition=models.Q(("stored_at", None)),
                fields=["received_at"],
                name="batch_waiting",
            ),
        ),
        migrations.AddConstraint(
            model_name="calibration",
            constraint=models.UniqueConstraint(
                models.F("version"), models.F("model"), name="one_calibration"
            ),
        ),
        migrations.AddConstraint(
            model_name="edition",
            constraint=models.UniqueConstraint(
                fields=("monday", "team", "prefix", "revision"),
                name="edition_once",
                nulls_distinct=False,
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(fields=["prefix_id", "quarter"], name="event_period"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("conversation__isnull", False)),
                fields=["conversation", "quarter"],
                name="event_conversation",
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("success", True), ("task__isnull", False)),
                fields=["task", "time"],
                name="event_success",
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("conflict", True)), fields=["quarter"], name="event_conflict"
            ),
        ),
        migrations.AddConstraint(
            model_name="mapping",
            constraint=models.UniqueConstraint(
                models.F("kind"), models.F("value"), name="one_mapping"
            ),
        ),
        migrations.AddIndex(
            model_name="miss",
            index=models.Index(fields=["daily", "start"], name="miss_period"),
        ),
        migrations.AddIndex(
            model_name="miss",
            index=models.Index(fields=["prefix", "daily", "start"], name="miss_prefix"),
        ),
        migrations.AddIndex(
            model_name="rollup",
            index=models.Index(fields=["daily", "start"], name="rollup_period"),
        ),
        migrations.AddIndex(
            model_name="rollup",
            index=models.Index(fields=["prefix", "daily", "start"], name="rollup_prefix"),
        ),
    ]
