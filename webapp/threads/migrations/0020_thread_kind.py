from django.apps.registry import Apps
from django.db import migrations, models


def set_kinds(apps: Apps, _editor: object) -> None:
    threads = apps.get_model("threads", "Thread").objects
    threads.filter(is_review=True).update(kind="review")
    threads.filter(is_replay=True, is_trial=False).update(kind="replay")
    threads.filter(is_replay=True, is_trial=True).update(kind="case_search")
    threads.filter(is_replay=False, is_trial=True, listed=True).update(kind="trial")
    threads.filter(is_replay=False, is_trial=True, listed=False).update(kind="comparison")


class Migration(migrations.Migration):
    dependencies = [("threads", "0019_turn_outages")]

    operations = [
        migrations.AddField(
            model_name="thread",
            name="kind",
            field=models.CharField(
                choices=[
                    ("task", "Task"),
                    ("review", "Review"),
                    ("trial", "Trial"),
                    ("comparison", "Comparison"),
                    ("case_search", "Case Search"),
                    ("replay", "Replay"),
                ],
                default="task",
                max_length=20,
            ),
        ),
        migrations.RunPython(set_kinds),
    ]
