"""A provider's rate limit. It is kept on the provider's row, so that all workers respect it."""

from datetime import timedelta
from typing import Any

from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from webapp.lib.db.connections import release_connection
from webapp.lib.db.prepared import first, prepared
from webapp.providers.models import Provider


def seconds_to_wait(provider: Provider) -> float:
    """Returns how much longer the provider wants no request, or 0."""
    times = first(_busy_until_and_now(provider.pk))
    release_connection()
    return float((times[0] - times[1]).total_seconds()) if times else 0


@prepared
def _busy_until_and_now(provider: int) -> QuerySet[Provider, tuple[Any, Any]]:
    busy = Provider.objects.filter(pk=provider, busy_until__gt=Now())
    return busy.values_list("busy_until", Now())


def mark_busy(provider: Provider, seconds: float) -> None:
    """Holds back every worker's requests to the provider for at least this long."""
    until = Now() + timedelta(seconds=seconds)
    ends_sooner = Q(busy_until=None) | Q(busy_until__lt=until)
    Provider.objects.filter(ends_sooner, pk=provider.pk).update(busy_until=until)
    release_connection()
