import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("forges", "0001_initial"),
        ("providers", "0001_initial"),
        ("repos", "0001_initial"),
        ("threads", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Commit",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sha", models.CharField(max_length=64)),
                ("tree", models.CharField(max_length=64)),
                ("checkpoint_tree", models.CharField(max_length=64)),
                ("parents", models.CharField(blank=True, max_length=200)),
                ("base", models.CharField(blank=True, max_length=64)),
                ("sealed_raw", models.BinaryField()),
                ("environment", models.CharField(blank=True, max_length=64)),
                ("sealed_results", models.BinaryField(default=b"")),
                ("offered", models.BooleanField(default=False)),
                ("pushed_at", models.DateTimeField(null=True)),
                (
                    "handed_back_in",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="threads.turn",
                    ),
                ),
                (
                    "thread",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="commits",
                        to="threads.thread",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
                ("busy_until", models.DateTimeField(default=django.utils.timezone.now)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("problem", models.TextField(blank=True)),
                ("key", models.CharField(max_length=100)),
                ("event", models.CharField(max_length=100)),
                ("number", models.PositiveIntegerField(null=True)),
                ("since", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "received_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now),
                ),
                ("repeats", models.PositiveIntegerField(default=0)),
                ("outcome", models.CharField(blank=True, max_length=200)),
                (
                    "connection",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="forges.connection",
                    ),
                ),
                (
                    "repository",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="repos.repository",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "deliveries",
            },
        ),
        migrations.CreateModel(
            name="Publication",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
                ("busy_until", models.DateTimeField(default=django.utils.timezone.now)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("problem", models.TextField(blank=True)),
                ("branch", models.TextField()),
                ("target", models.TextField(blank=True)),
                ("head", models.CharField(blank=True, max_length=64)),
                ("in_pull", models.CharField(blank=True, max_length=64)),
                ("pushed_at", models.DateTimeField(null=True)),
                ("issue", models.PositiveIntegerField(null=True)),
                ("number", models.PositiveIntegerField(null=True)),
                ("url", models.TextField(blank=True)),
                ("state", models.CharField(blank=True, max_length=10)),
                ("is_draft", models.BooleanField(default=False)),
                ("adopted", models.BooleanField(default=False)),
                ("foreign", models.BooleanField(default=False)),
                ("described", models.CharField(blank=True, max_length=64)),
                ("checks_passed", models.BooleanField(default=False)),
                ("held", models.CharField(blank=True, max_length=64)),
                ("approved", models.CharField(blank=True, max_length=64)),
                ("sealed_reason", models.BinaryField(default=b"")),
                ("ci_commit", models.CharField(blank=True, max_length=64)),
                ("ci", models.JSONField(default=list)),
                ("ci_fixed", models.JSONField(default=list)),
                (
                    "thread",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="publications",
                        to="threads.thread",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Reply",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
                ("busy_until", models.DateTimeField(default=django.utils.timezone.now)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("problem", models.TextField(blank=True)),
                ("number", models.PositiveIntegerField()),
                ("reply_to", models.TextField()),
                ("ordinal", models.PositiveIntegerField()),
                ("after_event", models.PositiveIntegerField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("tried", models.BooleanField(default=False)),
                ("sent", models.BooleanField(default=False)),
                (
                    "thread",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="replies",
                        to="threads.thread",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="StatusComment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
                ("busy_until", models.DateTimeField(default=django.utils.timezone.now)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("problem", models.TextField(blank=True)),
                ("number", models.PositiveIntegerField()),
                ("refusal", models.TextField(blank=True)),
                ("comment_id", models.CharField(blank=True, max_length=50)),
                ("written", models.CharField(blank=True, max_length=64)),
                (
                    "repository",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="repos.repository",
                    ),
                ),
                (
                    "thread",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="status_comments",
                        to="threads.thread",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Trigger",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("key", models.CharField(max_length=100)),
                ("kind", models.CharField(max_length=20)),
                ("person_id", models.CharField(max_length=50)),
                ("login", models.CharField(max_length=200)),
                ("email", models.CharField(max_length=300)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("outcome", models.TextField(blank=True)),
                ("awaits_link", models.BooleanField(default=False)),
                (
                    "delivery",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="triggers",
                        to="pulls.delivery",
                    ),
                ),
                (
                    "repository",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="repos.repository",
                    ),
                ),
                (
                    "thread",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="threads.thread",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Workflow",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("busy_until", models.DateTimeField(default=django.utils.timezone.now)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("problem", models.TextField(blank=True)),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now, null=True)),
                ("label", models.CharField(default="treadle", max_length=100)),
                ("publish_issues", models.BooleanField(default=True)),
                (
                    "protected_paths",
                    models.TextField(
                        blank=True,
                        default="/.github/workflows/\n/.github/actions/\n/.gitea/workflows/\n/.forgejo/workflows/\n/.circleci/\n/.buildkite/\n/.woodpecker*\n/.ci/\n.gitlab-ci.yml\n.drone.yml\n.travis.yml\nazure-pipelines.yml\nJenkinsfile\nCODEOWNERS",
                    ),
                ),
                ("ci_fixes", models.PositiveSmallIntegerField(default=0)),
                ("runs_per_issue", models.PositiveSmallIntegerField(default=10)),
                ("poll_seconds", models.PositiveIntegerField(default=30)),
                ("polled_at", models.DateTimeField(null=True)),
                ("hooks_arrive", models.BooleanField(default=False)),
                (
                    "model",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="providers.model",
                    ),
                ),
                (
                    "repository",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="repos.repository",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=models.UniqueConstraint(fields=("connection", "key"), name="one_delivery"),
        ),
        migrations.AddConstraint(
            model_name="trigger",
            constraint=models.UniqueConstraint(
                fields=("repository", "number", "key"), name="one_trigger"
            ),
        ),
    ]
