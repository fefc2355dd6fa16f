from dataclasses import replace
from decimal import Decimal
from urllib.parse import urlsplit

from django.conf import settings
from django.core.validators import MinValueValidator
from django.db import models
from django.db.models import Q, QuerySet

from agent_worker.compaction import default_limit
from agent_worker.model.catalog import seems_self_hosted
from agent_worker.model.dialects import DIALECTS, LOCAL_WINDOW
from agent_worker.model.endpoint import Endpoint
from agent_worker.sandbox.egress import guard_proxy
from webapp.accounts.models import Team
from webapp.sealing import SecretField, SecretPairsField

CACHE_WRITE_FACTOR = Decimal("1.25")
"""What Anthropic and OpenAI charge for writing to the cache, as a multiple of the input price."""


class Provider(models.Model):
    class Source(models.TextChoices):
        PAGE = "page"
        ENVIRONMENT = "environment"
        COMMAND = "command"
        """From the environment of one `treadle run`, which must not change a server's key."""
        SAMPLE = "sample"

    team = models.ForeignKey(Team, models.CASCADE, related_name="providers")
    source = models.CharField(max_length=20, choices=Source, default=Source.PAGE)
    base_url = models.CharField(max_length=500, blank=True)
    dialect = models.CharField(max_length=20, default="custom")
    protocol = models.CharField(max_length=20, blank=True)
    """Empty until one has answered or was chosen. The dialect's own is used meanwhile."""
    api_key = SecretField(blank=True)
    entra_id = models.BooleanField(default=False)
    headers = SecretPairsField(default=dict)
    query = models.JSONField(default=dict)
    guarded = models.BooleanField(default=False)
    """The address must be public, because no instance admin typed it."""
    zdr_approved = models.BooleanField(default=False)
    """An admin vouches that it keeps nothing, so threads with zero data retention may use it."""
    busy_until = models.DateTimeField(null=True)
    """No worker sends it a request before then."""

    def endpoint(self) -> Endpoint:
        usual = DIALECTS[self.dialect]
        dialect = replace(usual, protocol=self.protocol or usual.protocol)
        proxy = guard_proxy(settings.CONFIG.private()) if self.guarded else None
        return Endpoint(
            self.base_url, self.api_key, dialect, self.headers, self.query, self.entra_id, proxy
        )

    @property
    def scripted(self) -> bool:
        return self.source == self.Source.SAMPLE

    @property
    def fit_for_zdr(self) -> bool:
        return self.zdr_approved or self.scripted

    @property
    def name(self) -> str:
        return "the sample" if self.scripted else urlsplit(self.base_url).netloc

    def offered(self) -> "QuerySet[Model]":
        return self.models.filter(retired=False).order_by("pk")

    def model_names(self) -> list[str]:
        return [model.name for model in self.offered()]


def _price() -> "models.DecimalField[Decimal | None, Decimal | None]":
    return models.DecimalField(
        max_digits=10, decimal_places=4, null=True, blank=True, validators=[MinValueValidator(0)]
    )


class Model(models.Model):
    provider = models.ForeignKey(Provider, models.CASCADE, related_name="models")
    name = models.CharField(max_length=200)
    retired = models.BooleanField(default=False)
    """No longer offered. The row stays for the threads that used it."""
    context_window = models.PositiveIntegerField(null=True, blank=True)
    """What an admin has stated. Read `window` instead."""
    reported_window = models.PositiveIntegerField(null=True, editable=False)
    """What the server says."""
    assumed_window = models.PositiveIntegerField(null=True, editable=False)
    """Set if the server runs the model itself: what such a server has unless it says otherwise."""
    window_read_at = models.DateTimeField(null=True, editable=False)
    compact_at = models.PositiveIntegerField(null=True, blank=True)
    reasoning_effort = models.CharField(max_length=20, blank=True)
    edit_tools = models.CharField(max_length=20, blank=True)
    """Empty to choose them by the model's name."""
    base_instructions = models.TextField(blank=True, max_length=100_000)
    # Dollars for a million tokens.
    input_price = _price()
    cached_price = _price()
    cache_write_price = _price()
    output_price = _price()
    long_context_above = models.PositiveIntegerField(null=True, blank=True)
    """A request with more input tokens than this is charged in full at the two prices below."""
    long_input_price = _price()
    long_output_price = _price()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["provider", "name"], name="one_model_name")]

    @property
    def self_hosted(self) -> bool:
        return self.assumed_window is not None

    @property
    def window(self) -> int:
        stated, reported = self.context_window, self.reported_window
        if stated and reported and self.self_hosted:
            return min(stated, reported)  # Past its own window, such a server may drop messages.
        return stated or reported or self.assumed_window or self._usual_window()

    def _usual_window(self) -> int:
        """Returns the window of a model whose server has told nothing, not even its name."""
        preset, base_url = self.provider.dialect, self.provider.base_url
        if preset in ("custom", "chat") and seems_self_hosted(base_url, self.name):
            return LOCAL_WINDOW
        return DIALECTS[preset].context_window

    @property
    def window_is_assumed(self) -> bool:
        return not (self.context_window or self.reported_window)

    @property
    def window_is_too_small(self) -> bool:
        return self.window < 8000

    @property
    def compaction_limit(self) -> int:
        return min(self.compact_at or default_limit(self.window), self.window)

    def cost(
        self,
        input_tokens: int,
        cached_tokens: int = 0,
        output_tokens: int = 0,
        cache_write_tokens: int = 0,
    ) -> Decimal:
        """Prices one request. Its input includes what was read from and written to the cache."""
        fresh, output = self.input_price or Decimal(), self.output_price or Decimal()
        read = fresh if self.cached_price is None else self.cached_price
        write = self.cache_write_price
        if write is None:
            write = fresh * CACHE_WRITE_FACTOR
        if self.long_context_above and input_tokens > self.long_context_above:
            output = self.long_output_price or output
            if fresh and self.long_input_price:
                rise = self.long_input_price / fresh
                fresh, read, write = self.long_input_price, read * rise, write * rise
        fresh_tokens = max(0, input_tokens - cached_tokens - cache_write_tokens)
        paid_in = fresh * fresh_tokens + read * cached_tokens + write * cache_write_tokens
        return (paid_in + output * output_tokens) / 1_000_000


def offered_models(team: Team | int, also: int | None = None) -> QuerySet[Model]:
    """Lists the models that a team can choose, newest provider first.

    `also` is the id of a thread's own model, which is included whatever its source.
    """
    sources = [Provider.Source.PAGE, Provider.Source.ENVIRONMENT]
    offered = Q(provider__source__in=sources) | Q(pk=also)
    found = Model.objects.filter(offered, provider__team=team, retired=False)
    return found.select_related("provider").order_by("-provider_id", "pk")


def connected_providers(team: Team) -> QuerySet[Provider]:
    real = team.providers.exclude(source=Provider.Source.SAMPLE)
    return real.filter(models__retired=False).distinct().order_by("pk")
