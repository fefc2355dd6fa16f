import decimal
import uuid

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import webapp.sealing


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("providers", "0001_initial"),
        ("repos", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Checkpoint",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("base", models.CharField(blank=True, max_length=64)),
                ("tree", models.CharField(max_length=64)),
                ("pack_file", models.CharField(max_length=200)),
                ("patch_file", models.CharField(max_length=200)),
                ("files", models.PositiveIntegerField()),
                ("added", models.PositiveIntegerField()),
                ("removed", models.PositiveIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Thread",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("active_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("wrapped_key", models.BinaryField(default=webapp.sealing.new_wrapped_key)),
                ("sealed_title", models.BinaryField()),
                ("sealed_rules", models.BinaryField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("preparing", "Preparing"),
                            ("running", "Working"),
                            ("waiting", "Needs approval"),
                            ("completed", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Stopped"),
                        ],
                        db_index=True,
                        default="queued",
                        max_length=20,
                    ),
                ),
                ("stop_requested", models.BooleanField(default=False)),
                ("message_pending", models.BooleanField(default=False)),
                ("lease", models.UUIDField(null=True)),
                ("lease_expires", models.DateTimeField(null=True)),
                ("claimed_at", models.DateTimeField(null=True)),
                ("last_event", models.PositiveIntegerField(default=0)),
                ("branch", models.TextField(blank=True)),
                ("base_commit", models.CharField(blank=True, max_length=64)),
                ("workspace", models.UUIDField(null=True)),
                ("workspace_abandoned", models.BooleanField(default=False)),
                ("snapshot", models.CharField(blank=True, max_length=100)),
                ("is_trial", models.BooleanField(default=False)),
                ("unsaved_calls", models.PositiveIntegerField(default=0)),
                ("pull_state", models.CharField(blank=True, max_length=10)),
                ("opened_pulls", models.PositiveIntegerField(default=0)),
                ("merged_pulls", models.PositiveIntegerField(default=0)),
                ("archived_at", models.DateTimeField(null=True)),
                ("zdr", models.BooleanField(default=False)),
                ("flags", models.JSONField(default=list)),
                ("warned_at", models.DateTimeField(null=True)),
                ("erased_at", models.DateTimeField(db_index=True, null=True)),
                (
                    "erased_for",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("request", "on request"),
                            ("closed", "when it was closed"),
                            ("idle", "after lying idle"),
                            ("restore", "at a restore from backup"),
                        ],
                        max_length=10,
                    ),
                ),
                ("swept", models.BooleanField(default=False)),
                ("input_tokens", models.BigIntegerField(default=0)),
                ("cached_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                (
                    "cost",
                    models.DecimalField(decimal_places=8, default=decimal.Decimal, max_digits=18),
                ),
                ("context_tokens", models.BigIntegerField(default=0)),
                (
                    "checkpoint",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="threads.checkpoint",
                    ),
                ),
                (
                    "created_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="threads",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "erased_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "model",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="providers.model",
                    ),
                ),
                (
                    "repository",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="threads",
                        to="repos.repository",
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="threads",
                        to="accounts.team",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Question",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=30)),
                ("answered", models.BooleanField(default=False)),
                ("sealed_body", models.BinaryField()),
                (
                    "thread",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="questions",
                        to="threads.thread",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="InboxMessage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sealed_text", models.BinaryField()),
                ("images", models.JSONField(default=list)),
                ("compact", models.BooleanField(default=False)),
                (
                    "thread",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="inbox",
                        to="threads.thread",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Turn",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "job",
                    models.CharField(
                        choices=[
                            ("agent", "Agent"),
                            ("compact", "Compact"),
                            ("publish", "Publish"),
                            ("update", "Update"),
                        ],
                        default="agent",
                        max_length=10,
                    ),
                ),
                ("worked_seconds", models.FloatField(default=0)),
                ("crashes", models.PositiveSmallIntegerField(default=0)),
                (
                    "outcome",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("queued", "Queued"),
                            ("preparing", "Preparing"),
                            ("running", "Working"),
                            ("waiting", "Needs approval"),
                            ("completed", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Stopped"),
                        ],
                        max_length=20,
                    ),
                ),
                ("ended_at", models.DateTimeField(null=True)),
                ("sealed_answer", models.BinaryField(default=b"")),
                ("sealed_error", models.BinaryField(default=b"")),
                ("last_event", models.PositiveIntegerField(default=0)),
                ("window", models.PositiveIntegerField(default=0)),
                ("length", models.PositiveIntegerField(default=0)),
                ("unread", models.PositiveIntegerField(default=0)),
                (
                    "started_by",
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
                        related_name="turns",
                        to="threads.thread",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="thread",
            name="turn",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="threads.turn",
            ),
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now),
                ),
                ("window", models.PositiveIntegerField()),
                ("length", models.PositiveIntegerField()),
                ("request_file", models.CharField(blank=True, max_length=200)),
                ("cause", models.CharField(blank=True, max_length=100)),
                ("seconds", models.FloatField()),
                ("cost", models.DecimalField(decimal_places=8, max_digits=18)),
                ("input_tokens", models.BigIntegerField()),
                ("cached_tokens", models.BigIntegerField()),
                ("output_tokens", models.BigIntegerField()),
                (
                    "model",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="providers.model",
                    ),
                ),
                (
                    "turn",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="steps",
                        to="threads.turn",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="checkpoint",
            name="turn",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="checkpoint",
                to="threads.turn",
            ),
        ),
        migrations.CreateModel(
            name="Window",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("cause", models.CharField(max_length=100)),
                ("sealed_setup", models.BinaryField()),
                (
                    "thread",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="windows",
                        to="threads.thread",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Item",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("window", models.PositiveIntegerField()),
                ("position", models.PositiveIntegerField()),
                ("sealed_json", models.BinaryField()),
                ("tag", models.CharField(blank=True, max_length=20)),
                ("started", models.BooleanField(default=False)),
                (
                    "thread",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="items",
                        to="threads.thread",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("thread", "window", "position"), name="one_item"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("sealed_body", models.BinaryField()),
                (
                    "thread",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="threads.thread",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("thread", "number"), name="one_event")
                ],
            },
        ),
        migrations.AddIndex(
            model_name="thread",
            index=models.Index(
                condition=models.Q(("archived_at", None)),
                fields=["team", "-active_at", "-id"],
                name="thread_list",
            ),
        ),
        migrations.AddIndex(
            model_name="thread",
            index=models.Index(
                condition=models.Q(("archived_at__isnull", False)),
                fields=["team", "-active_at", "-id"],
                name="thread_archive",
            ),
        ),
        migrations.AddIndex(
            model_name="thread",
            index=models.Index(
                fields=["team", "status", "-active_at", "-id"], name="thread_list_status"
            ),
        ),
        migrations.AddIndex(
            model_name="thread",
            index=models.Index(
                fields=["team", "created_by", "-active_at", "-id"], name="thread_list_created_by"
            ),
        ),
        migrations.AddIndex(
            model_name="thread",
            index=models.Index(
                fields=["team", "repository", "-active_at", "-id"], name="thread_list_repository"
            ),
        ),
        migrations.AddIndex(
            model_name="thread",
            index=models.Index(fields=["team", "-created_at", "-id"], name="thread_review"),
        ),
        migrations.AddIndex(
            model_name="thread",
            index=models.Index(fields=["team", "claimed_at"], name="thread_claims"),
        ),
        migrations.AddIndex(
            model_name="thread",
            index=models.Index(
                fields=["team", "created_by", "-created_at", "-id"], name="thread_by_created_by"
            ),
        ),
        migrations.AddIndex(
            model_name="thread",
            index=models.Index(
                fields=["team", "repository", "-created_at", "-id"], name="thread_by_repository"
            ),
        ),
        migrations.AddIndex(
            model_name="thread",
            index=models.Index(
                fields=["team", "model", "-created_at", "-id"], name="thread_by_model"
            ),
        ),
        migrations.AddIndex(
            model_name="thread",
            index=models.Index(
                fields=["team", "status", "-created_at", "-id"], name="thread_by_status"
            ),
        ),
        migrations.AddConstraint(
            model_name="window",
            constraint=models.UniqueConstraint(fields=("thread", "number"), name="one_window"),
        ),
    ]
