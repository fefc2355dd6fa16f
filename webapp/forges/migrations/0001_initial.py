import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import webapp.forges.models
import webapp.sealing


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Connection",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("github", "GitHub, with a token"),
                            ("github-app", "GitHub, as an App"),
                            ("gitea", "Gitea or Forgejo"),
                        ],
                        max_length=20,
                    ),
                ),
                ("url", models.CharField(max_length=500)),
                ("guarded", models.BooleanField(default=False)),
                ("token", webapp.sealing.SecretField(blank=True)),
                ("app_id", models.CharField(blank=True, max_length=100)),
                ("hook_name", models.UUIDField(default=uuid.uuid4, unique=True)),
                (
                    "hook_secret",
                    webapp.sealing.SecretField(default=webapp.forges.models._new_secret),
                ),
                ("account_id", models.CharField(max_length=50)),
                ("account_login", models.CharField(max_length=200)),
                ("is_personal", models.BooleanField(default=False)),
                ("handle", models.CharField(default="treadle", max_length=100)),
                ("unlinked_run_as_bot", models.BooleanField(default=False)),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="connections",
                        to="accounts.team",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Identity",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("person_id", models.CharField(max_length=50)),
                ("login", models.CharField(max_length=200)),
                ("email", models.CharField(max_length=300)),
                (
                    "connection",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="identities",
                        to="forges.connection",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="identities",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "identities",
                "constraints": [
                    models.UniqueConstraint(fields=("connection", "person_id"), name="one_identity")
                ],
            },
        ),
    ]
