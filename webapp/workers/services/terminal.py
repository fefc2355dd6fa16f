"""Joins a web process's stream to a new terminal, or to the one that a reloaded page had."""

import threading
from typing import Any

from agent_worker.errors import TreadleError
from agent_worker.terminal.shell import Size
from webapp.accounts.models import User
from webapp.lib.db.connections import release_connection
from webapp.relay.stream import RelayError, Stream, Unreachable
from webapp.workers.kept.kept import Kept
from webapp.workers.terminals.terminal import Terminal, terminals

MAX_TERMINALS = 8

_finding = threading.Lock()


def serve(kept: Kept, request: dict[str, Any], stream: Stream) -> None:
    terminal = _find(kept, request)
    release_connection()
    terminal.attach(stream)
    try:
        terminal.resize(Size(*request["size"]))
        while True:
            message = stream.recv_json()
            if "size" in message:
                terminal.resize(Size(*message["size"]))
            else:
                terminal.type(message["input"].encode())
    except (EOFError, Unreachable):
        pass  # The page may come back.
    except RelayError:  # How the web process says that nobody will.
        terminal.hang_up()
    finally:
        terminal.detach(stream)


def _find(kept: Kept, request: dict[str, Any]) -> Terminal:
    user = User.objects.get(pk=request["user"])
    with _finding:
        here = [each for each in terminals.copy() if each.kept is kept and not each.ended.is_set()]
        if request["resume"]:
            for each in here:
                if (each.id, each.user) == (request["resume"], user):
                    return each
            raise TreadleError("The terminal has closed.")
        if len(here) >= MAX_TERMINALS:
            raise TreadleError(f"This task has {MAX_TERMINALS} terminals open. Close one first.")
        return Terminal.open(kept, user, Size(*request["size"]))
