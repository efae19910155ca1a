import uuid

import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

# Digests do not compress, and an upload's parts are held only briefly.
SKIP_COMPRESSION = """
    ALTER TABLE metrics_batch ALTER digests SET STORAGE EXTERNAL;
    ALTER TABLE metrics_uploadpart ALTER payload SET STORAGE EXTERNAL
"""
FILL_IN_UNFINISHED_BATCHES = """
    UPDATE metrics_batch SET earliest_event_at = latest_event_at WHERE stored_at IS NULL;
    UPDATE metrics_batch AS batch SET stored_with = first.id FROM metrics_batch AS first
    WHERE first.stored_at = batch.stored_at AND first.id IN (
        SELECT batch_id FROM metrics_pendingrebuild UNION SELECT batch_id FROM metrics_pendingcalls
    )
"""


class Migration(migrations.Migration):
    dependencies = [
        ("metrics", "0010_max_history"),
        ("registry", "0005_backoffs_and_rollout_jobs"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Copy",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.BigIntegerField(db_index=True)),
                (
                    "batch_id",
                    models.UUIDField(
                        help_text="Null for the copy that was stored first.", null=True
                    ),
                ),
                ("call", models.BinaryField()),
            ],
            options={
                "verbose_name_plural": "copies",
            },
        ),
        migrations.CreateModel(
            name="PendingVerdicts",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("prefix_id", models.IntegerField()),
                ("since", models.DateTimeField(help_text="When that usage first arrived.")),
                ("restored", models.BooleanField()),
            ],
            options={
                "verbose_name_plural": "pending verdicts",
            },
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=255)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("time", models.DateTimeField(blank=True, null=True)),
                ("prefix", models.CharField(blank=True, max_length=200)),
                ("version", models.CharField(blank=True, max_length=200)),
                ("date_order", models.CharField(blank=True, max_length=20)),
                ("environment", models.CharField(blank=True, max_length=200)),
                (
                    "sample",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(),
                        blank=True,
                        default=list,
                        help_text="Digests of its first calls.",
                        size=None,
                    ),
                ),
                (
                    "keeps_earlier",
                    models.BooleanField(
                        default=False,
                        help_text="The sender chose to count it beside an earlier load.",
                    ),
                ),
                (
                    "preview",
                    models.JSONField(blank=True, help_text="Null once it is loaded.", null=True),
                ),
            ],
        ),
        migrations.CreateModel(
            name="UploadPart",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("payload", models.BinaryField()),
            ],
        ),
        migrations.AddField(
            model_name="batch",
            name="digests",
            field=models.BinaryField(help_text="Of its calls, while they are events.", null=True),
        ),
        migrations.AddField(
            model_name="batch",
            name="earliest_event_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="batch",
            name="prefix_ids",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.IntegerField(),
                default=list,
                help_text="Those that it names.",
                size=None,
            ),
        ),
        migrations.AddField(
            model_name="batch",
            name="requeued_at",
            field=models.DateTimeField(help_text="When it was last voided or restored.", null=True),
        ),
        migrations.AddField(
            model_name="batch",
            name="stored_with",
            field=models.UUIDField(
                help_text="The batch that its queued work points to.", null=True
            ),
        ),
        migrations.AddField(
            model_name="batch",
            name="token",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="registry.token",
            ),
        ),
        migrations.AddField(
            model_name="batch",
            name="voided",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="pendingverdicts",
            name="batch",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="metrics.batch"
            ),
        ),
        migrations.AddField(
            model_name="upload",
            name="account",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="batch",
            name="upload",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="batches",
                to="metrics.upload",
            ),
        ),
        migrations.AddIndex(
            model_name="batch",
            index=models.Index(
                condition=models.Q(("upload__isnull", False)),
                fields=["upload"],
                name="batch_upload",
            ),
        ),
        migrations.AddField(
            model_name="uploadpart",
            name="upload",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="parts",
                to="metrics.upload",
            ),
        ),
        migrations.CreateModel(
            name="SplitTrace",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                (
                    "batch_ids",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.UUIDField(), size=None
                    ),
                ),
                ("spans", models.BinaryField()),
                ("received_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "indexes": [
                    django.contrib.postgres.indexes.GinIndex(
                        fields=["batch_ids"], name="split_trace_batches"
                    )
                ],
            },
        ),
        migrations.RunSQL(SKIP_COMPRESSION, migrations.RunSQL.noop),
        migrations.RunSQL(FILL_IN_UNFINISHED_BATCHES, migrations.RunSQL.noop),
    ]
