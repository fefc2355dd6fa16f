"""What the pages post."""

from webapp.accounts.access import SignedInRequest
from webapp.threads.actions import start_thread
from webapp.threads.commands import command, read_task
from webapp.threads.models import Thread


@command
def start(request: SignedInRequest) -> Thread:
    return start_thread(request.user, **read_task(request))
