"""Triggers log each day whose figures change, so that the report sweep checks no other week."""

from django.db import migrations, models

LOG_DAYS = """
INSERT INTO metrics_rollupchange (day) SELECT DISTINCT (start AT TIME ZONE 'UTC')::date FROM {rows}
"""
FUNCTION = f"""
CREATE FUNCTION metrics_log_changed_days() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    {LOG_DAYS.format(rows="changed")};
    RETURN NULL;
END $$
"""
TRIGGERS = [
    f"CREATE TRIGGER log_{event} AFTER {event} ON metrics_{table}"
    f" REFERENCING {side} TABLE AS changed EXECUTE FUNCTION metrics_log_changed_days()"
    for table in ("rollup", "miss")
    for event, side in (("insert", "NEW"), ("update", "NEW"), ("delete", "OLD"))
]


class Migration(migrations.Migration):
    dependencies = [
        ("metrics", "0005_plain_names"),
    ]

    operations = [
        migrations.CreateModel(
            name="PendingReport",
            fields=[
                ("monday", models.DateField(primary_key=True, serialize=False)),
            ],
        ),
        migrations.CreateModel(
            name="ReportSnapshot",
            fields=[
                (
                    "key",
                    models.CharField(
                        help_text="A hash of its week and its scope.",
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("built_at", models.DateTimeField()),
                ("content", models.TextField(help_text="The report as JSON.")),
            ],
        ),
        migrations.CreateModel(
            name="RollupChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("day", models.DateField()),
            ],
        ),
        migrations.RunSQL(
            # The first sweep checks every existing week, since any of them may be due.
            [FUNCTION, *TRIGGERS, LOG_DAYS.format(rows="metrics_rollup WHERE daily")],
            reverse_sql="DROP FUNCTION metrics_log_changed_days CASCADE",
        ),
    ]
