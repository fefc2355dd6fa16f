import django.core.validators
import django.db.models.deletion
from django.db import migrations, models

import webapp.sealing


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Provider",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("page", "Page"),
                            ("environment", "Environment"),
                            ("command", "Command"),
                            ("sample", "Sample"),
                        ],
                        default="page",
                        max_length=20,
                    ),
                ),
                ("base_url", models.CharField(blank=True, max_length=500)),
                ("dialect", models.CharField(default="custom", max_length=20)),
                ("api_key", webapp.sealing.SecretField(blank=True)),
                ("entra_id", models.BooleanField(default=False)),
                ("headers", webapp.sealing.SecretPairsField(default=dict)),
                ("query", models.JSONField(default=dict)),
                ("guarded", models.BooleanField(default=False)),
                ("zdr_approved", models.BooleanField(default=False)),
                ("busy_until", models.DateTimeField(null=True)),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="providers",
                        to="accounts.team",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Model",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                ("retired", models.BooleanField(default=False)),
                ("context_window", models.PositiveIntegerField(blank=True, null=True)),
                ("compact_at", models.PositiveIntegerField(blank=True, null=True)),
                ("reasoning_effort", models.CharField(blank=True, max_length=20)),
                ("base_instructions", models.TextField(blank=True, max_length=100000)),
                (
                    "input_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=4,
                        max_digits=10,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
                (
                    "cached_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=4,
                        max_digits=10,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
                (
                    "output_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=4,
                        max_digits=10,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
                (
                    "provider",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="models",
                        to="providers.provider",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("provider", "name"), name="one_model_name")
                ],
            },
        ),
    ]
