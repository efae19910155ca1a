"""History refuses UPDATE, DELETE and TRUNCATE in the database itself, whoever asks."""

from django.db import migrations

TABLES = ["version", "version_fragments", "fragmentversion", "release", "review", "auditentry"]

FUNCTION = """
CREATE FUNCTION registry_refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% is append-only', TG_TABLE_NAME USING ERRCODE = 'restrict_violation';
END $$
"""
TRIGGER = """
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON registry_{table}
FOR EACH ROW EXECUTE FUNCTION registry_refuse();
CREATE TRIGGER never_emptied BEFORE TRUNCATE ON registry_{table}
EXECUTE FUNCTION registry_refuse()
"""


class Migration(migrations.Migration):
    dependencies = [("registry", "0001_initial")]
    operations = [
        migrations.RunSQL(
            [FUNCTION, *(TRIGGER.format(table=table) for table in TABLES)],
            reverse_sql="DROP FUNCTION registry_refuse CASCADE",
        )
    ]
