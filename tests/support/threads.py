import threading

from django.db import connection

from webapp.threads.models import Step, Thread
from webapp.threads.record import read_events
from webapp.workers.claiming import run_turn


def error(thread):
    return thread.key.text(thread.turn.sealed_error)


def events(thread, kind):
    return [event for _, event in read_events(thread, 0) if event.type == kind]


def causes(thread):
    return [step.cause for step in Step.objects.filter(turn__thread=thread).order_by("pk")]


def in_background(thread):
    worker = threading.Thread(target=run_turn, args=(str(thread.pk),))
    worker.start()
    return worker


def meanwhile(action, answer):
    """An answer of the fake model, during which a person does something."""

    def step(request):
        action()
        connection.close()
        return answer

    return step


def finished(thread):
    """Claims it for as long as it is queued again, and returns it as it then is."""
    while (thread := Thread.objects.get(pk=thread.pk)).status == "queued":
        run_turn(str(thread.pk))
    return thread
