from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("metrics", "0004_alert_token_expired")]
    operations = [
        migrations.RenameModel("AdviceSheet", "StoredAdvice"),
        migrations.RenameModel("Bookmark", "ReleaseCursor"),
        migrations.RenameModel("Dirty", "PendingRebuild"),
        migrations.RenameModel("Edition", "ReportRevision"),
        migrations.RenameModel("Seal", "RetentionCutoff"),
        migrations.RenameField("event", "named_id", "named_prefix_id"),
        migrations.RenameField("calibration", "estimate", "estimated_tokens"),
        migrations.RenameField("calibration", "least_input", "min_input"),
        migrations.RenameField("calibration", "until", "sample_end"),
        migrations.RemoveConstraint("reportrevision", "edition_once"),
        migrations.AddConstraint(
            "reportrevision",
            models.UniqueConstraint(
                fields=["monday", "team", "prefix", "revision"],
                nulls_distinct=False,
                name="one_report_revision",
            ),
        ),
        migrations.RemoveConstraint("storedadvice", "one_advice_sheet"),
        migrations.AddConstraint(
            "storedadvice",
            models.UniqueConstraint("first_day", "last_day", "prefix", name="one_stored_advice"),
        ),
        # The rest change only help texts and a related name, and so run no SQL.
        migrations.AlterField(
            "calibration",
            "estimated_tokens",
            models.BigIntegerField(help_text="The size by our own tokenizer."),
        ),
        migrations.AlterField(
            "calibration",
            "history_share",
            models.FloatField(
                null=True, help_text="The share of input after the prefix that cache hits read."
            ),
        ),
        migrations.AlterField(
            "calibration",
            "sample_end",
            models.FloatField(null=True, help_text="The time of a full sample's last call."),
        ),
        migrations.AlterField(
            "calibration",
            "stable_share",
            models.FloatField(null=True, help_text="The share before a per-request variable."),
        ),
        migrations.AlterField(
            "event", "digest", models.BigIntegerField(help_text="A hash of the response id.")
        ),
        migrations.AlterField(
            "event", "release_id", models.IntegerField(help_text="As the event gave it.")
        ),
        migrations.AlterField(
            "event", "version_id", models.IntegerField(help_text="As the event gave it.")
        ),
        migrations.AlterField(
            "miss",
            "release",
            models.ForeignKey(
                "registry.release",
                models.DO_NOTHING,
                null=True,
                db_constraint=False,
                db_index=False,
                related_name="+",
                help_text="Null for an unreleased version.",
            ),
        ),
        migrations.AlterField(
            "rollup",
            "release",
            models.ForeignKey(
                "registry.release",
                models.DO_NOTHING,
                null=True,
                db_constraint=False,
                db_index=False,
                related_name="+",
                help_text="Null for an unreleased version.",
            ),
        ),
        migrations.AlterField(
            "pendingrebuild",
            "batch",
            models.ForeignKey("metrics.batch", models.PROTECT, null=True, related_name="rebuilds"),
        ),
        migrations.AlterField(
            "reportrevision",
            "fingerprint",
            models.CharField(help_text="A hash of the figures that it was made from."),
        ),
        migrations.AlterField(
            "rollup",
            "completed_tasks",
            models.IntegerField(help_text="Counted at a task's last successful call."),
        ),
        migrations.AlterField(
            "storedadvice",
            "cost_usd",
            models.FloatField(help_text="With `requests`, shows if the advice is out of date."),
        ),
        migrations.AlterField(
            "storedadvice", "first_day", models.DateField(help_text="Both days are in UTC.")
        ),
        migrations.AlterField(
            "storedadvice",
            "release_id",
            models.BigIntegerField(help_text="The prefix's latest release then, or 0."),
        ),
    ]
