"""Times the review pages with few threads and with many.

    python benchmarks/review.py [--postgres] [THREADS]

It works in a home and a database of its own, and removes them.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import django

sys.path.insert(0, str(Path(__file__).parent.parent))

STEPS_A_THREAD = 5
PAGES = {
    "list": "/review/",
    "list, half a year back": "/review/?until={half_a_year_ago}",
    "list by person": "/review/?person=2",
    "list by a rare status": "/review/?status=waiting",
    "list by a rare flag": "/review/?flag=ci_edit",
    "list of erased tasks": "/review/?status=erased",
    "queue": "/review/queue/",
    "search, a word in every task": "/review/?q=please",
    "search, a rare path": "/review/?q=src/part7.py",
    "search, no match": "/review/?q=absent",
    "search by person": "/review/?q=please&person=2",
    "search by a rare flag": "/review/?q=please&flag=ci_edit",
    "search by a rare status": "/review/?q=please&status=waiting",
    "search, half a year back": "/review/?q=please&until={half_a_year_ago}",
    "usage, 30 days": "/review/usage/",
}


def fill(model, people, repository, numbers, total):
    """Threads over one year, oldest first, each with a message, a command and some steps."""
    from django.db import transaction
    from django.utils import timezone

    from agent_worker.events import CallFinished, UserMessage
    from webapp.oversight import index
    from webapp.oversight.models import Entry, Mark, Review
    from webapp.threads.models import Event, Step, Thread, Turn

    team = repository.team
    rows = {kind: [] for kind in (Thread, Review, Mark, Event, Entry, Turn, Step)}
    for number in numbers:
        at = timezone.now() - timedelta(365 * (1 - number / total))
        person, rare = random.choice(people), number < 100 and number % 2
        thread = Thread(team=team, repository=repository, model=model, created_by=person)
        thread.created_at, thread.status = at, "waiting" if rare else "completed"
        thread.sealed_title = thread.key.seal(f"Task {number}")
        rows[Thread].append(thread)
        state = "" if number % 3 else "open"
        rows[Review].append(Review(thread=thread, team=team, due=False, state=state, since=at))
        if rare or state:
            rule = "ci_edit" if rare else "blocked_host"
            rows[Mark].append(Mark(thread=thread, team=team, rule=rule, started_at=at))
        words = " ".join(f"w{int(random.paretovariate(0.4))}" for _ in range(12))
        command = f"pytest src/part{number}.py"
        events = [
            UserMessage(text=f"Please {words}", author=""),
            CallFinished(key="1", tool="shell", title=command, outcome="ok", output=""),
        ]
        for position, event in enumerate(events, 1):
            body = thread.key.seal(event.model_dump_json())
            rows[Event].append(Event(thread=thread, number=position, sealed_body=body))
            rows[Entry].append(index.entry_for(thread, position, index.passage(event)))
        rows[Turn].append(turn := Turn(thread=thread, started_by=person))
        spent = {"cost": 0.01, "input_tokens": 9000, "cached_tokens": 8000, "output_tokens": 200}
        rows[Step] += [
            Step(turn=turn, model=model, created_at=at, window=1, length=1, seconds=1, **spent)
            for _ in range(STEPS_A_THREAD)
        ]
    with transaction.atomic():
        for kind, made in rows.items():
            kind.objects.bulk_create(made)


def measure(client):
    from django.db import connection
    from django.test.utils import CaptureQueriesContext
    from django.utils import timezone

    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")  # As autovacuum does in time.
    for address in PAGES.values():
        address = address.format(half_a_year_ago=timezone.now().date() - timedelta(183))
        seconds = []
        for _ in range(5):
            began = time.perf_counter()
            with CaptureQueriesContext(connection) as queries:
                assert client.get(address).status_code == 200
            seconds.append(time.perf_counter() - began)
        yield f"{statistics.median(seconds) * 1000:.0f} ms, {len(queries)} queries"


def run(total):
    from django.core.management import call_command
    from django.test import Client

    from webapp.accounts.models import Team, User

    call_command("migrate", verbosity=0)
    admin = User.objects.create_superuser("admin@example.test")
    team = Team.objects.get()
    people = [User.objects.create_user(f"person{number}@example.test") for number in range(20)]
    model = team.providers.create().models.create(name="model")
    repository = team.repositories.create(name="shop", url="/shop")
    client = Client(SERVER_NAME="localhost")
    client.force_login(admin)
    fill(model, people, repository, range(100), total)
    few = list(measure(client))
    for start in range(100, total, 2000):
        fill(model, people, repository, range(start, min(total, start + 2000)), total)
    print(f"| Page | 100 threads | {total:,} threads |\n|---|---|---|")
    for row in zip(PAGES, few, measure(client), strict=True):
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    from tests.support import servers

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("threads", type=int, nargs="?", default=100_000)
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    random.seed(1)
    with ExitStack() as stack:
        os.environ["DJANGO_SETTINGS_MODULE"] = "webapp.settings"
        os.environ["TREADLE_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())
        url = f"{stack.enter_context(servers.postgres())}/postgres" if options.postgres else ""
        os.environ |= {"DATABASE_URL": url, "REDIS_URL": ""}
        django.setup()
        run(options.threads)
