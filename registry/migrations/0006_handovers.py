"""Keep the earlier owners of each prefix, starting with those that the audit log names."""

from typing import Any

from django.db import migrations, models

import registry.clock


def copy_handovers(apps: Any, schema_editor: object) -> None:
    handovers = apps.get_model("registry", "Handover").objects
    teams = dict(apps.get_model("registry", "Team").objects.values_list("name", "pk"))
    entries = apps.get_model("registry", "AuditEntry").objects.select_related("prefix")
    for entry in entries.filter(action="policy.owner", prefix__isnull=False).order_by("pk"):
        name = entry.summary.removeprefix(f"handed {entry.prefix.name} from team ")
        if team := teams.get(name.removesuffix(f" to team {entry.data['owner']}")):
            handovers.create(prefix=entry.prefix, from_team_id=team, created_at=entry.created_at)


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0005_backoffs_and_rollout_jobs"),
    ]

    operations = [
        migrations.CreateModel(
            name="Handover",
            fields=[
                (
                    "id",
                    models.AutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(default=registry.clock.now)),
                (
                    "from_team",
                    models.ForeignKey(
                        on_delete=models.PROTECT, related_name="handovers", to="registry.team"
                    ),
                ),
                (
                    "prefix",
                    models.ForeignKey(
                        on_delete=models.PROTECT, related_name="handovers", to="registry.prefix"
                    ),
                ),
            ],
        ),
        migrations.RunPython(copy_handovers, migrations.RunPython.noop),
    ]
