from django.db import migrations, models

KINDS = [
    ("worse", "A release is worse"),
    ("drop", "A drop with no release"),
    ("spend", "A swing in spend"),
    ("token_expired", "An agent's token has expired"),
]


class Migration(migrations.Migration):
    dependencies = [("metrics", "0003_delete_outline")]
    operations = [migrations.AlterField("alert", "kind", models.CharField(choices=KINDS))]
