from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("reviews", "0003_head_of_the_pull"),
    ]

    operations = [
        migrations.RemoveField(model_name="review", name="branch"),
        migrations.AddField(
            model_name="review",
            name="sealed_branch",
            field=models.BinaryField(default=b""),
        ),
    ]
