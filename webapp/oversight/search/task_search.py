"""The search of the task list, which every member may use. It returns ids and no text."""

from uuid import UUID

from django.db.models import QuerySet

from webapp.oversight.models import Entry
from webapp.oversight.search import index, words
from webapp.threads.models import Thread

TITLES_SEARCHED = 500
MAX_MATCHES = 500


def search_tasks(threads: QuerySet[Thread], team_id: int, text: str) -> set[UUID]:
    """Returns the ids of those `threads` whose title or transcript matches the text."""
    threads = threads.filter(erased_at=None)
    return _by_title(threads, text) | _by_index(threads, team_id, text)


def _by_title(threads: QuerySet[Thread], text: str) -> set[UUID]:
    """Reads the newest titles, because the index has only whole words and no ZDR threads."""
    wanted = text.casefold().replace('"', " ").split()
    recent = threads.order_by("-active_at", "-id").only("wrapped_key", "sealed_title", "erased_at")
    halves = (recent.filter(archived_at__isnull=each)[:TITLES_SEARCHED] for each in (True, False))
    titles = ((each.pk, each.title.casefold()) for half in halves for each in half)
    return {pk for pk, title in titles if all(word in title for word in wanted)}


def _by_index(threads: QuerySet[Thread], team_id: int, text: str) -> set[UUID]:
    if not (terms := words.wanted(text)):
        return set()

    def entries(among: QuerySet[Thread]) -> QuerySet[Entry]:
        ids = index.matches(team_id, terms, among.filter(zdr=False), index.NEWEST, MAX_MATCHES)
        return Entry.objects.filter(pk__in=ids)

    found = set(entries(threads).values_list("thread", flat=True))
    # Until the pick, a match in any attempt leads to the task. The order chooses their index.
    undecided = threads.filter(listed=True, unpicked=True).order_by("-active_at", "-id")
    if races := dict(undecided.values_list("race", "pk")):
        others = Thread.objects.filter(race__in=list(races), listed=False)
        found |= {races[race] for race in entries(others).values_list("thread__race", flat=True)}
    return found
