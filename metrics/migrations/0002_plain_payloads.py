from django.db import migrations


class Migration(migrations.Migration):
    """A payload lives for about a second, so compressing it is time wasted."""

    dependencies = [("metrics", "0001_initial")]
    operations = [
        migrations.RunSQL(
            "ALTER TABLE metrics_batch ALTER payload SET STORAGE EXTERNAL",
            "ALTER TABLE metrics_batch ALTER payload SET STORAGE EXTENDED",
        )
    ]
