"""The caller's own notifications."""

from uuid import UUID

from ninja import Router, Status

from webapp.accounts.access import SignedInRequest
from webapp.notifications import actions
from webapp.notifications.schemas import NotificationChange, NotificationSettings, NotificationTest
from webapp.notifications.watching import note_watching
from webapp.threads.models import find_thread

router = Router(tags=["Notifications"])


@router.get("/me/notifications", response=NotificationSettings)
def get_notifications(request: SignedInRequest) -> NotificationSettings:
    """Says how you are told of your tasks, in all your teams."""
    return actions.settings_of(request.user)


@router.patch("/me/notifications", response=NotificationSettings)
def change_notifications(
    request: SignedInRequest, body: NotificationChange
) -> NotificationSettings:
    """Chooses a channel, or `off`, for each kind of notification."""
    actions.choose_channels(request.user, body)
    return actions.settings_of(request.user)


@router.post("/me/notifications/test", response={204: None})
def send_test_notification(request: SignedInRequest, body: NotificationTest) -> Status[None]:
    """Sends you a message at once, or says why that failed."""
    actions.send_test(request.user, body.channel)
    return Status(204, None)


@router.post("/tasks/{uuid:task_id}/watching", response={204: None})
def report_watching(request: SignedInRequest, task_id: UUID) -> Status[None]:
    """Says that you are looking at the task, which holds "needs you" back for 25 seconds."""
    note_watching(request.user, find_thread(request.user, task_id))
    return Status(204, None)
