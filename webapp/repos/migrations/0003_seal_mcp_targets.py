from django.apps.registry import Apps
from django.db import migrations, models
from django.db.models.functions import Cast

import webapp.sealing


def seal(apps: Apps, schema_editor: object) -> None:
    servers = apps.get_model("repos", "McpServer").objects
    plain = Cast("target", models.TextField())
    # Reading the values fails under a wrong secret key, before anything is sealed with it.
    for pk, target, _ in list(servers.values_list("pk", plain, "values")):
        servers.filter(pk=pk).update(target=target)


def unseal(apps: Apps, schema_editor: object) -> None:
    servers = apps.get_model("repos", "McpServer").objects
    for pk, target in list(servers.values_list("pk", "target")):
        servers.filter(pk=pk).update(target=models.Value(target, models.TextField()))


class Migration(migrations.Migration):
    dependencies = [
        ("repos", "0002_mcp_sign_in"),
    ]

    operations = [
        migrations.AlterField(
            model_name="mcpserver",
            name="target",
            field=webapp.sealing.SecretField(),
        ),
        migrations.RunPython(seal, unseal),
    ]
