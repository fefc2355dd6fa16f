"""An admin who saved an image, variables or secrets but no script chose to install nothing.

A row that only holds network rules says nothing of the kind, and gets the automatic setup.
"""

from typing import Any

from django.db import migrations


def keep(apps: Any, _: Any) -> None:
    environments = apps.get_model("environments", "Environment").objects
    unscripted = environments.filter(setup_script="", resume_script="", checks="")
    chosen = [e.pk for e in unscripted if e.image or e.variables or e.secrets or e.agent_secrets]
    environments.filter(pk__in=chosen).update(automatic="off")


class Migration(migrations.Migration):
    dependencies = [("environments", "0004_automatic_setup")]
    operations = [migrations.RunPython(keep, migrations.RunPython.noop)]
