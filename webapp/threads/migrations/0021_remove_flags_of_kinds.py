from django.db import migrations


# On its own, since PostgreSQL alters no table whose rows the same transaction has changed.
class Migration(migrations.Migration):
    dependencies = [("threads", "0020_thread_kind")]

    operations = [
        migrations.RemoveField(model_name="thread", name="is_replay"),
        migrations.RemoveField(model_name="thread", name="is_review"),
        migrations.RemoveField(model_name="thread", name="is_trial"),
    ]
