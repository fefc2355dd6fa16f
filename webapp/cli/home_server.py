"""Connects a command to the `treadle up` on its own home, which alone can reach the sandboxes."""

import atexit

from agent_worker.errors import TreadleError
from webapp.accounts.actions.tokens import create_command_token
from webapp.accounts.models import Team, User
from webapp.cli.connection import Connection
from webapp.cli.home import WorkerLock

NEEDS_SERVER = (
    "This needs the task's sandbox, which only a running server keeps. Start `treadle up`, or set "
    "TREADLE_URL and TREADLE_TOKEN to use another server."
)


def connect_to_server(owner: User, team: Team) -> Connection:
    """Acts as the owner, with a token that is deleted when the command exits."""
    if not (url := WorkerLock().server_url()):
        raise TreadleError(NEEDS_SERVER)
    token, secret = create_command_token(owner, team)
    atexit.register(token.delete)
    return Connection(url, secret)
