"""Fills the home that pages.py gives it (`fill THREADS ITEMS`), or times it (`time REPEATS`)."""

import json
import random
import statistics
import sys
import time
from datetime import timedelta

import django

STEPS_A_THREAD = 5
PAGES = {
    "The list of tasks": "/",
    "Its search": "/?q=task",
    "Oversight's list": "/review/",
    "Oversight's search, a word in every task": "/review/?q=please",
    "Oversight's search, a rare path": "/review/?q=src/part7.py",
    "Oversight's search, by a rare flag": "/review/?q=please&flag=ci_edit",
    "Oversight's search, half a year back": "/review/?q=please&until={half_a_year_ago}",
}


def fill(model, people, repository, numbers, total):
    """Creates threads over one year, oldest first, each with a message, a command and steps."""
    from django.db import transaction
    from django.utils import timezone

    from agent_worker.events import CallFinished, UserMessage
    from agent_worker.rules import Rules
    from webapp.oversight.models import Entry, Mark, Review
    from webapp.oversight.search import index
    from webapp.threads.models import Event, Step, Thread, Turn

    team = repository.team
    rows = {kind: [] for kind in (Thread, Review, Mark, Event, Entry, Turn, Step)}
    for number in numbers:
        at = timezone.now() - timedelta(365 * (1 - number / total))
        person, rare = random.choice(people), number < 100 and number % 2
        thread = Thread(team=team, repository=repository, model=model, created_by=person)
        thread.created_at, thread.status = at, "waiting" if rare else "completed"
        thread.active_at, thread.rules = at, Rules()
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


def lengthen(thread, items):
    """Adds steps of three items and three events each, like a reasoning model's with a command."""
    from agent_worker.events import CallFinished, CallStarted, Thought
    from webapp.threads import record
    from webapp.threads.models import Item

    events = []
    for step in range(items // 3):
        call = {"key": f"1-{step}", "tool": "shell", "title": f"pytest -k case{step}"}
        finished = CallFinished(**call, outcome="ok", exit_code=0, output="passed\n" * 140)
        events += [Thought(text=f"Step {step}."), CallStarted(**call), finished]
    thread.last_event = thread.events.count()
    record.add_events(thread, events)
    sealed = thread.key.seal("x" * 1000)
    rows = (Item(thread=thread, window=1, position=n, sealed_json=sealed) for n in range(items))
    Item.objects.bulk_create(rows)


def time_of(client, address, repeats):
    """Returns a page's median time in ms, and its number of queries."""
    from django.db import connection
    from django.test.utils import CaptureQueriesContext
    from django.utils import timezone

    address = address.format(half_a_year_ago=timezone.now().date() - timedelta(183))
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        with CaptureQueriesContext(connection) as queries:
            assert client.get(address).status_code == 200
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds) * 1000, len(queries)


def fill_home(total, items):
    from django.core.management import call_command
    from django.db import connection

    from webapp.accounts.models import Team, User

    call_command("migrate", verbosity=0)
    User.objects.create_superuser("admin@example.test")
    team = Team.objects.get()
    people = [User.objects.create_user(f"person{number}@example.test") for number in range(20)]
    model = team.providers.create().models.create(name="model")
    repository = team.repositories.create(name="shop", url="/shop", ready=True)
    for start in range(0, total, 2000):
        fill(model, people, repository, range(start, min(total, start + 2000)), total)
    lengthen(team.threads.earliest("created_at"), items)
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")  # As autovacuum does in time.


def time_pages(repeats):
    from django.test import Client

    from webapp.accounts.models import User
    from webapp.threads.models import Thread

    client = Client(SERVER_NAME="localhost")
    client.force_login(User.objects.get(is_superuser=True))
    pages = {"Opening a task": Thread.objects.earliest("created_at").get_absolute_url()} | PAGES
    return {name: time_of(client, address, repeats) for name, address in pages.items()}


if __name__ == "__main__":
    random.seed(1)
    django.setup()
    if sys.argv[1] == "fill":
        fill_home(*map(int, sys.argv[2:]))
    else:
        print(json.dumps(time_pages(int(sys.argv[2]))))
