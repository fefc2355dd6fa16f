from django.db import transaction

from agent_worker.events import Approval
from webapp.threads import races, record
from webapp.threads.models import PAUSE_KEY, Race, Status


def attempts_of(thread):
    """All the attempts at its task, as they now are."""
    return list(Race.objects.get(pk=thread.race_id).attempts.order_by("attempt"))


def standing(thread):
    """The status and outcome of its task before the pick, without a wait for a comparison."""
    races.finish_comparing(thread.race)
    race = Race.objects.get(pk=thread.race_id)
    return race.status, race.outcome


@transaction.atomic
def end(thread, status=Status.COMPLETED, **ending):
    """Ends its turn as a worker would, without the cost of one."""
    thread.inbox.all().delete()
    record.end_turn(record.lock(thread), status, **ending)


@transaction.atomic
def ask(thread, key="call-1"):
    """Leaves its turn waiting for an approval, as a worker would."""
    thread.inbox.all().delete()
    question = Approval(key=key, title="rm -r build", pause=key.startswith(PAUSE_KEY))
    record.ask(record.lock(thread), question)
