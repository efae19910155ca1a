from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("metrics", "0009_totals_and_price_lists")]

    operations = [
        migrations.AddField(
            "calibration",
            "max_history",
            models.BigIntegerField(
                null=True,
                help_text="The most history to assume. Null until recalibrated after an upgrade.",
            ),
        ),
        migrations.AddField(
            "rollup",
            "first_cacheable_at",
            models.FloatField(
                null=True, help_text="Of the first call that was long enough to be cached."
            ),
        ),
        migrations.RunSQL(
            "UPDATE metrics_rollup SET first_cacheable_at = first_at", migrations.RunSQL.noop
        ),
        # One call with a wrong date could end a watch early. Older releases are left alone, so
        # that an upgrade never rolls back what has been live for long.
        migrations.RunSQL(
            """
            UPDATE metrics_verdict SET settled = false, calls = 0
            WHERE settled AND outcome = 'too_little_data' AND release_id IN (
                SELECT id FROM registry_release WHERE created_at > now() - interval '7 days'
            )
            """,
            migrations.RunSQL.noop,
        ),
    ]
