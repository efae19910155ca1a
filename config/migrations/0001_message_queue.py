from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def install(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """pgmq's plain SQL needs neither an extension nor a superuser, but fails if run twice."""
    from pgmq.install import get_embedded_install_sql

    with editor.connection.cursor() as cursor:
        cursor.execute("SELECT to_regnamespace('pgmq')")
        if cursor.fetchone() == (None,):
            cursor.execute(get_embedded_install_sql())


class Migration(migrations.Migration):
    operations = [migrations.RunPython(install, migrations.RunPython.noop)]
