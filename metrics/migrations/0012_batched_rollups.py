from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("metrics", "0011_voiding")]

    operations = [
        migrations.AddField(
            model_name="rollup",
            name="batched",
            field=models.BooleanField(
                db_default=False, help_text="Finished batches, of which only the sums are known."
            ),
        ),
    ]
