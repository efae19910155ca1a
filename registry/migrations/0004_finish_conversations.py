from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("registry", "0003_guarded_fragments")]
    operations = [
        migrations.AddField(
            "release", "let_finish", models.BooleanField(db_default=False, default=False)
        )
    ]
