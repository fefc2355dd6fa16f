import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import webapp.sealing


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("repos", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Environment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("image", models.CharField(blank=True, max_length=300)),
                ("setup_script", models.TextField(blank=True)),
                ("resume_script", models.TextField(blank=True)),
                ("checks", models.TextField(blank=True)),
                ("check_rounds", models.PositiveSmallIntegerField(default=2)),
                ("variables", models.JSONField(default=dict)),
                ("secrets", webapp.sealing.SecretPairsField(default=dict)),
                ("agent_secrets", webapp.sealing.SecretPairsField(default=dict)),
                (
                    "setup_network",
                    models.CharField(
                        choices=[
                            ("off", "Off"),
                            ("list", "Only the hosts below"),
                            ("open", "Any public host"),
                        ],
                        default="open",
                        max_length=10,
                    ),
                ),
                ("setup_hosts", models.JSONField(default=list)),
                (
                    "agent_network",
                    models.CharField(
                        choices=[
                            ("off", "Off"),
                            ("list", "Only the hosts below"),
                            ("open", "Any public host"),
                        ],
                        default="off",
                        max_length=10,
                    ),
                ),
                ("agent_hosts", models.JSONField(default=list)),
                ("cache_days", models.PositiveSmallIntegerField(default=7)),
                (
                    "repository",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="repos.repository",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="CachedSetup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=64)),
                ("name", models.CharField(max_length=100, unique=True)),
                ("hosts", models.JSONField(default=list)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("withdrawn", models.BooleanField(default=False)),
                (
                    "environment",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="cached",
                        to="environments.environment",
                    ),
                ),
            ],
        ),
    ]
