from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("metrics", "0002_plain_payloads")]
    operations = [migrations.DeleteModel(name="Outline")]
