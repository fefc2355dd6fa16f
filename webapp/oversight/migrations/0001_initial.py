import decimal

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("threads", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Entry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("event", models.PositiveIntegerField()),
                ("kind", models.CharField(max_length=10)),
                ("tokens", models.TextField()),
                ("sealed_text", models.BinaryField(default=b"")),
                (
                    "thread",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="search_entries",
                        to="threads.thread",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Flag",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "rule",
                    models.CharField(
                        choices=[
                            ("masked_secret", "Masked secret"),
                            ("blocked_host", "Blocked host"),
                            ("denied_approval", "Denied approval"),
                            ("destructive_command", "Destructive command"),
                            ("ci_edit", "CI files edited"),
                            ("removed_tests", "Tests removed"),
                            ("unusual_cost", "Unusual cost"),
                        ],
                        max_length=30,
                    ),
                ),
                ("event", models.PositiveIntegerField()),
                ("sealed_detail", models.BinaryField()),
                ("approved", models.BooleanField(default=False)),
                (
                    "thread",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="raised_flags",
                        to="threads.thread",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Note",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("event", models.PositiveIntegerField(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("sealed_text", models.BinaryField()),
                (
                    "author",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "thread",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notes",
                        to="threads.thread",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Mark",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("rule", models.CharField(max_length=30)),
                ("started_at", models.DateTimeField()),
                (
                    "team",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.team",
                    ),
                ),
                (
                    "thread",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="marks",
                        to="threads.thread",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=["team", "rule", "-started_at", "-thread"], name="mark_list"
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("thread", "rule"), name="one_mark")
                ],
            },
        ),
        migrations.CreateModel(
            name="Review",
            fields=[
                (
                    "thread",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="review",
                        serialize=False,
                        to="threads.thread",
                    ),
                ),
                ("due", models.BooleanField(default=True)),
                ("read_to", models.PositiveIntegerField(default=0)),
                ("untidy", models.BooleanField(default=False)),
                ("flags_raised", models.PositiveIntegerField(default=0)),
                (
                    "flagged_cost",
                    models.DecimalField(decimal_places=8, default=decimal.Decimal, max_digits=18),
                ),
                (
                    "state",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("open", "To review"),
                            ("escalated", "Escalated"),
                            ("approved", "Approved"),
                        ],
                        max_length=10,
                    ),
                ),
                ("since", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "decided_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.team",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("due", True)), fields=["due"], name="review_due"
                    ),
                    models.Index(
                        condition=models.Q(("untidy", True)),
                        fields=["untidy"],
                        name="review_untidy",
                    ),
                    models.Index(fields=["team", "state", "since", "thread"], name="review_queue"),
                ],
            },
        ),
    ]
