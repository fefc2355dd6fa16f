"""Shows, opens and ends the sandbox that a task keeps between its turns."""

import time

from agent_worker.errors import TreadleError
from webapp.api.sandboxes import Sandbox
from webapp.api.schemas import Task
from webapp.cli.backend import Backend
from webapp.cli.terminal import put, tell

POLL_SECONDS = 0.2
_STATES = {
    "none": "The task has no sandbox.",
    "opening": "The task's sandbox is opening.",
    "open": "The task's sandbox is running.",
}


def show(sandbox: Sandbox, as_json: bool) -> None:
    words = f"{_STATES[sandbox.state]} {sandbox.reason}".strip()
    put(sandbox.model_dump_json(indent=2) if as_json else words)


def open_and_wait(backend: Backend, task: Task) -> Sandbox:
    sandbox = backend.open_sandbox(task)
    if sandbox.state == "opening":
        tell("Opening the sandbox.", "dim")
    while sandbox.state == "opening":
        time.sleep(POLL_SECONDS)
        sandbox = backend.sandbox(task)
    if sandbox.state == "none":
        raise TreadleError(sandbox.reason or "The sandbox did not open.")
    return sandbox


def end_and_wait(backend: Backend, task: Task) -> Sandbox:
    sandbox = backend.end_sandbox(task)
    while sandbox.state != "none":
        time.sleep(POLL_SECONDS)
        sandbox = backend.sandbox(task)
    return sandbox
