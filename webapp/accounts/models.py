import hashlib
from typing import Any, ClassVar, NoReturn

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.models import PermissionsMixin
from django.core.serializers.json import DjangoJSONEncoder
from django.db import IntegrityError, models, transaction
from django.utils import timezone


class Role(models.IntegerChoices):
    """A person's role in a team. Each role includes the rights of those before it."""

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
    # The limits of one turn. 0 is no limit.
    max_steps = models.PositiveIntegerField(default=10_000)
    max_minutes = models.PositiveIntegerField(default=480)
    max_tokens = models.PositiveBigIntegerField(default=0)
    # What a turn may spend before it pauses for a person. 0 is never.
    pause_dollars = models.DecimalField(max_digits=12, decimal_places=2, default=30)
    pause_tokens = models.PositiveBigIntegerField(default=10_000_000)
    """Applies to a model that has no prices."""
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

    def __str__(self) -> str:
        return self.name


class UserManager(BaseUserManager["User"]):
    def create_user(self, email: str, password: str | None = None, **fields: Any) -> "User":
        user = self.model(email=email.strip().lower(), **fields)
        user.set_password(password)
        user.save()
        return user

    @transaction.atomic
    def create_superuser(self, email: str, password: str | None = None, **fields: Any) -> "User":
        """Creates an instance admin, who is also an admin of the first team."""
        user = self.create_user(email, password, is_superuser=True, **fields)
        team = Team.objects.order_by("pk").first() or Team.objects.create(name="My team")
        Membership.objects.create(team=team, user=user, role=Role.ADMIN)
        return user


class User(AbstractBaseUser, PermissionsMixin):
    """An account. `is_superuser` marks an instance admin."""

    email = models.EmailField(unique=True)
    name = models.CharField(max_length=100, blank=True)
    is_active = models.BooleanField(default=True)
    is_bot = models.BooleanField(default=False)
    """A bot acts for people on a forge who have no account here. It cannot sign in."""
    email_proven = models.BooleanField(default=False)
    """Whoever holds the account has shown that the address is theirs."""
    last_team = models.ForeignKey(Team, models.SET_NULL, null=True, blank=True, related_name="+")
    """The team last chosen in a browser."""

    # How the user of this request signed in. Neither is set for workers or the command line.
    in_browser = False
    by_token: "Token | None" = None
    page_team_id: int | None = None
    """The team of the page from which a browser's request comes."""

    USERNAME_FIELD = "email"
    objects: ClassVar[UserManager] = UserManager()

    @property
    def display_name(self) -> str:
        return self.name or self.email.partition("@")[0]

    @property
    def is_staff(self) -> bool:
        """Tells Django's admin whether to let the user in."""
        return self.is_superuser

    @property
    def acts_as_instance_admin(self) -> bool:
        return self.is_superuser and self.by_token is None

    @property
    def may_sign_in(self) -> bool:
        return self.is_active and not self.is_bot

    def change(self, **fields: object) -> None:
        """Saves only these fields, so that another request's changes are not undone."""
        for name, value in fields.items():
            setattr(self, name, value)
        self.save(update_fields=fields)


def people() -> models.QuerySet[User]:
    return User.objects.filter(is_bot=False)


class Membership(models.Model):
    team = models.ForeignKey(Team, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.SmallIntegerField(choices=Role)
    monthly_budget = models.DecimalField(max_digits=12, decimal_places=2, null=True, blank=True)
    """If set, this overrides the team's budget for each person."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "user"], name="one_membership")]

    def __str__(self) -> str:
        return f"{self.user} in {self.team}"


def members_of(team: Team) -> models.QuerySet[Membership]:
    return team.memberships.filter(user__is_bot=False).select_related("user", "team")


def digest(secret: str) -> str:
    """Hashes a secret. A fast hash is enough, since the secrets are long and random."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Invitation(models.Model):
    """A link that lets one person into a team."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="invitations")
    role = models.SmallIntegerField(choices=Role)
    email = models.EmailField(blank=True)
    """If set, the only address that can accept it."""
    digest = models.CharField(max_length=64, unique=True)
    mailed = models.BooleanField(default=False)
    """The link went to that address and was shown to nobody, so having it proves the address."""
    created_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)
    """When it was accepted or revoked."""

    def __str__(self) -> str:
        return self.email or f"Invitation {self.pk}"


def open_invitations() -> models.QuerySet[Invitation]:
    still_open = Invitation.objects.filter(ended_at=None, expires_at__gt=timezone.now())
    return still_open.select_related("team", "created_by")


class Token(models.Model):
    """A person's key to the API, in one team."""

    class Scope(models.TextChoices):
        READ = "read", "Read only"
        WRITE = "write", "Read and write"

    membership = models.ForeignKey(Membership, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    scope = models.CharField(max_length=10, choices=Scope)
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()


class CacheEntry(models.Model):
    """The table of Django's database cache, in which all processes count attempts to sign in."""

    cache_key = models.CharField(max_length=255, primary_key=True)
    value = models.TextField()
    expires = models.DateTimeField(db_index=True)


def _refuse_change(*_: Any, **__: Any) -> NoReturn:
    raise IntegrityError("The audit log is append-only.")


class AuditQuerySet(models.QuerySet["AuditEntry"]):
    def update(self, **_: Any) -> NoReturn:
        _refuse_change()

    def delete(self) -> NoReturn:
        _refuse_change()

    delete.queryset_only = True  # type: ignore[attr-defined]


class AuditEntry(models.Model):
    """An entry of the audit log. It holds names and no content, so it can outlive an erasure."""

    created_at = models.DateTimeField(default=timezone.now)
    team = models.ForeignKey(Team, models.PROTECT, null=True, related_name="audit_entries")
    actor = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    """None where Treadle acted by itself."""
    action = models.CharField(max_length=50)
    target = models.CharField(max_length=300, blank=True)
    details = models.JSONField(default=dict, encoder=DjangoJSONEncoder)

    objects = AuditQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "audit entries"

    def save(self, **options: Any) -> None:
        if not self._state.adding:
            _refuse_change()
        super().save(**options | {"force_insert": True})

    def delete(self, *_: Any, **__: Any) -> NoReturn:
        _refuse_change()


def teams_of(user: User, role: Role = Role.VIEWER) -> models.QuerySet[Team]:
    """Lists the teams in which the user has at least this role."""
    lookups = team_lookups(user, role)
    return Team.objects.filter(**lookups) if lookups else Team.objects.none()


def team_lookups(user: User, role: Role) -> dict[str, object] | None:
    """Returns what selects the teams in which the user has the role, or None if there can be none.

    Every access check ends here, so this is where a token's team and scope are applied.
    """
    lookups: dict[str, object] = {"memberships__user": user, "memberships__role__gte": role}
    lookups["memberships__user__is_active"] = True
    if (token := user.by_token) is None:
        return lookups
    if token.scope == Token.Scope.READ and role > Role.VIEWER:
        return None
    return lookups | {"id": token.membership.team_id}
