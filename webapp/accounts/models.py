from typing import Any, ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.models import PermissionsMixin
from django.db import models, transaction
from django.utils import timezone


class Role(models.IntegerChoices):
    """Each role may do all that the ones before it may."""

    VIEWER = 1
    MEMBER = 2
    ADMIN = 3


class Retention(models.TextChoices):
    KEEP = "keep", "Keep tasks"
    DAYS = "days", "Keep tasks for a number of days"
    CLOSE = "close", "Erase tasks when they are closed"


class Team(models.Model):
    name = models.CharField(max_length=100)
    created_at = models.DateTimeField(auto_now_add=True)
    instructions = models.TextField(blank=True, max_length=32_000)
    # Of one turn. 0 is no limit.
    max_steps = models.PositiveIntegerField(default=10_000)
    max_minutes = models.PositiveIntegerField(default=480)
    max_tokens = models.PositiveBigIntegerField(default=0)
    # Dollars in a calendar month. None is no limit.
    monthly_budget = models.DecimalField(max_digits=12, decimal_places=2, null=True, blank=True)
    person_budget = models.DecimalField(max_digits=12, decimal_places=2, null=True, blank=True)
    max_running = models.PositiveIntegerField(default=0)
    """How many tasks may run at once. 0 is no limit."""
    retention = models.CharField(max_length=10, choices=Retention, default=Retention.KEEP)
    retention_days = models.PositiveIntegerField(default=90)
    may_erase_own = models.BooleanField(default=True)
    zdr = models.BooleanField(default=False)
    zdr_by_thread = models.BooleanField(default=True)
    """Whether people may turn zero data retention on for a single thread."""
    zdr_idle_days = models.PositiveIntegerField(default=7)


class UserManager(BaseUserManager["User"]):
    def create_user(self, email: str, password: str | None = None, **fields: Any) -> "User":
        user = self.model(email=email.strip().lower(), **fields)
        user.set_password(password)
        user.save()
        return user

    @transaction.atomic
    def create_superuser(self, email: str, password: str | None = None, **fields: Any) -> "User":
        """An instance admin, who is also an admin of the first team."""
        user = self.create_user(email, password, is_superuser=True, **fields)
        team = Team.objects.order_by("pk").first() or Team.objects.create(name="My team")
        Membership.objects.create(team=team, user=user, role=Role.ADMIN)
        return user


class User(AbstractBaseUser, PermissionsMixin):
    """`is_superuser` marks an instance admin."""

    email = models.EmailField(unique=True)
    name = models.CharField(max_length=100, blank=True)
    is_active = models.BooleanField(default=True)
    is_bot = models.BooleanField(default=False)
    """Stands in for people on a forge who have no account here. It cannot sign in."""

    USERNAME_FIELD = "email"
    objects: ClassVar[UserManager] = UserManager()

    @property
    def display_name(self) -> str:
        return self.name or self.email.partition("@")[0]


class Membership(models.Model):
    team = models.ForeignKey(Team, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.SmallIntegerField(choices=Role)
    monthly_budget = models.DecimalField(max_digits=12, decimal_places=2, null=True, blank=True)
    """In place of the team's budget for each person."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "user"], name="one_membership")]


class AuditEntry(models.Model):
    """It names things and never quotes them, so it can outlive what is erased."""

    created_at = models.DateTimeField(default=timezone.now)
    team = models.ForeignKey(Team, models.PROTECT, null=True, related_name="audit_entries")
    actor = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    """None where Treadle acted by itself."""
    action = models.CharField(max_length=50)
    target = models.CharField(max_length=300, blank=True)
    details = models.JSONField(default=dict)


def teams_of(user: User, role: Role = Role.VIEWER) -> models.QuerySet[Team]:
    return Team.objects.filter(
        memberships__user=user, memberships__user__is_active=True, memberships__role__gte=role
    )
