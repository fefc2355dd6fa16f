from django.db import migrations

from webapp.accounts.triggers import add_triggers, drop_triggers


class Migration(migrations.Migration):
    dependencies = [("accounts", "0001_initial")]

    operations = [
        migrations.RunPython(
            lambda _, editor: add_triggers(editor.connection),
            lambda _, editor: drop_triggers(editor.connection),
        )
    ]
