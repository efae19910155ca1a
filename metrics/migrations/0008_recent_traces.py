from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("metrics", "0007_cache_runs"),
    ]

    operations = [
        migrations.CreateModel(
            name="RecentTrace",
            fields=[
                (
                    "id",
                    models.BigIntegerField(
                        help_text="A digest of the trace's id.", primary_key=True, serialize=False
                    ),
                ),
                (
                    "spans",
                    models.BinaryField(
                        help_text="Each span's id, its parent's, and the call it reported."
                    ),
                ),
                ("received_at", models.DateTimeField(help_text="When its latest span arrived.")),
            ],
        ),
    ]
