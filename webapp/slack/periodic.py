from datetime import timedelta

from django.utils import timezone

from webapp.lib.db.prepared import any_where
from webapp.lib.periodic import every
from webapp.notifications import outbox
from webapp.slack import inbox, jobs
from webapp.slack.listening import Listener
from webapp.slack.models import Connection, Event, StatusMessage

EVENTS_KEPT = timedelta(days=7)

every(3)(Listener().tend)


@every(0.5, can_wait=True)
def work_for_slack() -> None:
    if any_where(Connection):
        # The outbox tells its threads apart by the field's name, hence the two spellings.
        outbox.start_senders(jobs.due(Event), "connection", jobs.handle_event)
        outbox.start_senders(jobs.due(StatusMessage), "connection_id", jobs.write_status)


@every(inbox.SHARING_SECONDS)
def check_sharing() -> None:
    for connection in Connection.objects.filter(problem=""):
        inbox.queue_sharing_check(connection)


@every(3600)
def tidy_slack() -> None:
    old = timezone.now() - EVENTS_KEPT
    Event.objects.filter(created_at__lt=old).delete()
    given_up = StatusMessage.objects.filter(due_at=None).exclude(problem="")
    given_up.filter(ts="", created_at__lt=old).delete()
    # One that is in Slack may have to be emptied, and its channel may have come back.
    given_up.exclude(ts="").update(again=True)
