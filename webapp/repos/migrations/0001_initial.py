import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import webapp.sealing


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("forges", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Repository",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                ("url", models.CharField(blank=True, max_length=1000)),
                ("trusted", models.BooleanField(default=False)),
                ("username", models.CharField(blank=True, max_length=200)),
                ("token", webapp.sealing.SecretField(blank=True)),
                ("ssh_private_key", webapp.sealing.SecretField(blank=True)),
                ("ssh_public_key", models.TextField(blank=True)),
                ("ready", models.BooleanField(default=False)),
                ("detached", models.BooleanField(default=False)),
                ("default_branch", models.TextField(blank=True)),
                ("branches", models.JSONField(default=list)),
                ("preflight", models.JSONField(default=list)),
                ("instructions", models.TextField(blank=True)),
                ("toolchains", models.JSONField(default=list)),
                ("forge_id", models.CharField(blank=True, max_length=50)),
                ("has_hook", models.BooleanField(default=False)),
                ("connected_at", models.DateTimeField(null=True)),
                ("zdr", models.BooleanField(default=False)),
                ("limited", models.BooleanField(default=False)),
                (
                    "connection",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="repositories",
                        to="forges.connection",
                    ),
                ),
                ("members", models.ManyToManyField(related_name="+", to=settings.AUTH_USER_MODEL)),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="repositories",
                        to="accounts.team",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "repositories",
            },
        ),
        migrations.CreateModel(
            name="McpServer",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=30)),
                ("target", models.CharField(max_length=2000)),
                ("trusted", models.BooleanField(default=False)),
                ("values", webapp.sealing.SecretPairsField(default=dict)),
                ("call_seconds", models.PositiveIntegerField(default=120)),
                (
                    "repository",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="mcp_servers",
                        to="repos.repository",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="StoredBase",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("commit", models.CharField(db_index=True, max_length=64)),
                ("file", models.CharField(max_length=200)),
                ("shallow", models.TextField(blank=True)),
                (
                    "repository",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="stored_bases",
                        to="repos.repository",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="repository",
            constraint=models.UniqueConstraint(fields=("team", "url"), name="one_repository_url"),
        ),
        migrations.AddConstraint(
            model_name="mcpserver",
            constraint=models.UniqueConstraint(fields=("repository", "name"), name="one_mcp_name"),
        ),
    ]
