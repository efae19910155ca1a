from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("registry", "0002_append_only")]

    operations = [migrations.RenameField("change", "removed_fragments", "guarded_fragments")]
