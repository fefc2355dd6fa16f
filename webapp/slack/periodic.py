from datetime import timedelta

from django.utils import timezone

from webapp.lib.periodic import every
from webapp.notifications import outbox
from webapp.slack import jobs
from webapp.slack.listening import Listener
from webapp.slack.models import Connection, Event, StatusMessage

EVENTS_KEPT = timedelta(days=7)

every(3)(Listener().tend)


@every(0.5)
def work_for_slack() -> None:
    if Connection.objects.exists():
        # The outbox tells its threads apart by the field's name, hence the two spellings.
        outbox.start_senders(jobs.due(Event), "connection", jobs.handle_event)
        outbox.start_senders(jobs.due(StatusMessage), "connection_id", jobs.write_status)


@every(3600)
def tidy_slack() -> None:
    Event.objects.filter(created_at__lt=timezone.now() - EVENTS_KEPT).delete()
    # A message that could not be emptied is tried again, as its channel may have come back.
    StatusMessage.objects.filter(due_at=None).exclude(problem="").exclude(ts="").update(again=True)
