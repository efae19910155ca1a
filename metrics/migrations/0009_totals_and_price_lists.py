from decimal import Decimal

import django.core.validators
import django.db.models.deletion
from django.db import migrations, models

COMPLETE_POLLED_BUCKETS = """
    UPDATE metrics_bucket SET "end" = start + interval '1 hour', provider = account.provider
    FROM metrics_organisation AS account WHERE account.id = organisation_id;
    SET CONSTRAINTS ALL IMMEDIATE
"""


class Migration(migrations.Migration):
    dependencies = [
        ("metrics", "0008_recent_traces"),
        ("registry", "0005_backoffs_and_rollout_jobs"),
    ]

    operations = [
        migrations.CreateModel(
            name="LoadedPriceList",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("content", models.BinaryField()),
                ("digest", models.CharField(help_text="The SHA-256 of the content.")),
                ("as_of", models.DateField()),
                (
                    "bundled_version",
                    models.CharField(help_text="Of genai-prices, when this was loaded."),
                ),
                ("loaded_by", models.CharField()),
                ("loaded_at", models.DateTimeField()),
            ],
        ),
        migrations.AddField(
            model_name="bucket",
            name="batch",
            field=models.ForeignKey(
                db_constraint=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="buckets",
                to="metrics.batch",
            ),
        ),
        migrations.AddField(
            model_name="bucket",
            name="caller",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="bucket",
            name="digest",
            field=models.BigIntegerField(help_text="Copies of one sent row share it.", null=True),
        ),
        migrations.AddField(
            model_name="bucket",
            name="end",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="bucket",
            name="export",
            field=models.TextField(
                default="", help_text="The rows of one load of an export share it."
            ),
        ),
        migrations.AddField(
            model_name="bucket",
            name="media",
            field=models.TextField(default="", help_text="As in an event."),
        ),
        migrations.AddField(
            model_name="bucket",
            name="min_input",
            field=models.IntegerField(default=0, help_text="Each call had at least this input."),
        ),
        migrations.AddField(
            model_name="bucket",
            name="prefix",
            field=models.ForeignKey(
                help_text="As sent.",
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="registry.prefix",
            ),
        ),
        migrations.AddField(
            model_name="bucket",
            name="provider",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="bucket",
            name="requests",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AlterField(
            model_name="bucket",
            name="organisation",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="buckets",
                to="metrics.organisation",
            ),
        ),
        migrations.AlterField(
            model_name="price",
            name="read",
            field=models.DecimalField(
                blank=True,
                decimal_places=6,
                help_text="USD per million tokens. If empty, it keeps its listed ratio to input.",
                max_digits=12,
                null=True,
                validators=[django.core.validators.MinValueValidator(Decimal("0"))],
            ),
        ),
        migrations.AlterField(
            model_name="price",
            name="write",
            field=models.DecimalField(
                blank=True,
                decimal_places=6,
                help_text="USD per million tokens. If empty, it keeps its listed ratio to input.",
                max_digits=12,
                null=True,
                validators=[django.core.validators.MinValueValidator(Decimal("0"))],
            ),
        ),
        migrations.AlterField(
            model_name="price",
            name="write_long",
            field=models.DecimalField(
                blank=True,
                decimal_places=6,
                help_text="USD per million tokens. If empty, it keeps its listed ratio to write.",
                max_digits=12,
                null=True,
                validators=[django.core.validators.MinValueValidator(Decimal("0"))],
            ),
        ),
        migrations.RunSQL(COMPLETE_POLLED_BUCKETS, migrations.RunSQL.noop),
        migrations.AlterField(model_name="bucket", name="end", field=models.DateTimeField()),
    ]
