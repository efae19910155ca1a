"""Cache runs, which let new calls be added without a rebuild. No figure changes."""

from typing import Any

from django.db import migrations, models
from django.db.models import Count

QUARTERS_A_DAY = 96

# A call counts for the release that it names, else its version, else what was live at its time.
FILL_RUNS = """
    INSERT INTO metrics_cacherun (
        prefix_id, quarter, version_id, model, cache_scope, variant,
        starts_at, expires_at, first_digest
    )
    WITH calls AS (
        SELECT event.*, labels.model, COALESCE(NULLIF(event.version_id, 0), (
            SELECT release.version_id FROM registry_release AS release
            JOIN registry_environment AS place ON place.id = release.environment_id
            WHERE release.prefix_id = event.prefix_id AND release.kind <> 'canary'
                AND place.name = COALESCE(NULLIF(labels.environment, ''), 'production')
                AND release.created_at <= to_timestamp(event.time)
            ORDER BY release.created_at DESC, release.id DESC LIMIT 1
        )) AS version
        FROM metrics_event AS event JOIN metrics_labels AS labels ON labels.id = event.labels_id
        WHERE event.prefix_id = %(prefix)s AND quarter >= %(since)s AND quarter < %(until)s
            AND NOT extra
    ), uses AS (
        SELECT quarter, version, calls.model, cache_scope, entry.variant, time, digest,
            time + lifetime AS until, lag(time + lifetime) OVER in_order AS warm_until,
            lead(time) OVER in_order AS next_time
        FROM calls
        JOIN metrics_calibration AS calibration
            ON calibration.version_id = version AND calibration.model = calls.model AND tokens > 0,
        LATERAL (VALUES (0::bigint), (calls.variant)) AS entry(variant)
        WHERE entry.variant IS NOT NULL
        WINDOW in_order AS (
            PARTITION BY quarter, version, calls.model, cache_scope, entry.variant
            ORDER BY time, read, input, written, output, labels_id, calls.version_id, conversation,
                digest
        )
    ), edges AS (
        SELECT *, COALESCE(warm_until < time, true) AS starts,
            COALESCE(until < next_time, true) AS ends
        FROM uses
    ), runs AS (
        SELECT *, CASE WHEN ends THEN until ELSE lead(until) OVER (
            PARTITION BY quarter, version, model, cache_scope, variant ORDER BY time, starts DESC
        ) END AS expires_at
        FROM edges WHERE starts OR ends
    )
    SELECT %(prefix)s, quarter, version, model, cache_scope, variant, time, expires_at, digest
    FROM runs WHERE starts
"""


def fill_runs(apps: Any, schema_editor: Any) -> None:
    """Work through each prefix's days, and print each tenth of the way."""
    events = apps.get_model("metrics", "Event").objects.filter(prefix_id__gt=0)
    days = events.values_list("prefix_id", models.F("quarter") / QUARTERS_A_DAY)
    counts = list(days.annotate(calls=Count("*")).order_by("prefix_id"))
    total, done = sum(calls for _, _, calls in counts), 0
    for prefix, day, calls in counts:
        since = day * QUARTERS_A_DAY
        params = {"prefix": prefix, "since": since, "until": since + QUARTERS_A_DAY}
        schema_editor.connection.cursor().execute(FILL_RUNS, params)
        if 10 * (done + calls) // total > 10 * done // total:
            print(f"Upgrading usage: {done + calls:,} of {total:,} events.", flush=True)
        done += calls


class Migration(migrations.Migration):
    dependencies = [("metrics", "0006_report_changes")]
    operations = [
        migrations.CreateModel(
            "CacheRun",
            [
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("starts_at", models.FloatField(help_text="Of its first call, in Unix seconds.")),
                ("expires_at", models.FloatField(help_text="One lifetime after its last call.")),
                ("first_digest", models.BigIntegerField(help_text="Of its first call.")),
                (
                    "variant",
                    models.BigIntegerField(help_text="0 for the entry that all variants share."),
                ),
                ("cache_scope", models.BigIntegerField(null=True)),
                ("prefix_id", models.IntegerField()),
                ("quarter", models.IntegerField()),
                ("version_id", models.IntegerField()),
                ("model", models.TextField()),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=["prefix_id", "quarter", "variant"], name="cache_run_period"
                    )
                ]
            },
        ),
        migrations.CreateModel(
            "PendingCalls",
            [
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("prefix_id", models.IntegerField(help_text="0 for unattributed traffic.")),
                ("size", models.IntegerField()),
                (
                    "payload",
                    models.BinaryField(
                        help_text="The calls that were added, and those they replaced."
                    ),
                ),
                (
                    "batch",
                    models.ForeignKey(
                        "metrics.batch",
                        models.PROTECT,
                        db_index=False,
                        related_name="pending_calls",
                    ),
                ),
            ],
            options={"verbose_name_plural": "pending calls"},
        ),
        # A payload lives for a moment, so compressing it would only cost time.
        migrations.RunSQL(
            "ALTER TABLE metrics_pendingcalls ALTER payload SET STORAGE EXTERNAL",
            migrations.RunSQL.noop,
        ),
        migrations.RunSQL(
            "SET LOCAL jit = off; SET LOCAL work_mem = '64MB'", migrations.RunSQL.noop
        ),
        migrations.RunPython(fill_runs, migrations.RunPython.noop),
        # Work that was queued before counted on a rebuild looking one lifetime ahead by itself.
        migrations.RunSQL(
            """
            UPDATE metrics_pendingrebuild AS pending SET quarters = ARRAY(
                SELECT DISTINCT quarter + step
                FROM unnest(quarters) AS quarter, generate_series(0, (
                    SELECT COALESCE(max(lifetime), 0) / 900 + 1 FROM metrics_calibration
                    WHERE prefix_id = pending.prefix_id
                )) AS step ORDER BY 1
            )
            """,
            migrations.RunSQL.noop,
        ),
    ]
