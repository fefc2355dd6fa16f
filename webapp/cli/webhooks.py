"""Finds webhooks, and prints them and their deliveries."""

import json
import re
import time
from collections.abc import Sequence

import typer
from pydantic import BaseModel
from rich.table import Table

from agent_worker.errors import TreadleError
from webapp.cli.backend import connect
from webapp.cli.outgoing import Webhooks
from webapp.cli.terminal import console, inert, put, tell
from webapp.lib.parsing import unwrapped
from webapp.webhooks.schemas import WebhookDelivery, WebhookInfo

RESULT_SECONDS = 30


def of_team() -> Webhooks:
    return connect().webhooks()


def find(typed: str) -> tuple[Webhooks, WebhookInfo]:
    team, wanted = of_team(), unwrapped(typed).casefold()
    known = team.all()
    found = [each for each in known if str(each.id) == wanted]
    found = found or [each for each in known if each.name.casefold() == wanted]
    if len(found) != 1:
        problem = "More than one webhook is named" if found else "There is no webhook"
        raise TreadleError(f"{problem} {typed!r}. `treadle webhooks` shows the ids.")
    return team, found[0]


def read_message_id(typed: str) -> str:
    if not re.fullmatch(r"(msg_)?[0-9a-f]{32}", text := unwrapped(typed).lower()):
        raise TreadleError(f"{typed!r} is no message id. `treadle webhooks deliveries` shows them.")
    return text


def print_list(webhooks: Sequence[WebhookInfo], as_json: bool) -> None:
    if as_json:
        _print_json(webhooks)
    elif webhooks:
        rows = [
            (str(w.id), w.name, w.url, _yes(w.enabled), _yes(w.include_limited)) for w in webhooks
        ]
        _print_table(("ID", "NAME", "ADDRESS", "ON", "LIMITED"), rows)
    else:
        tell("No webhooks yet. Add one with: treadle webhooks add URL")


def print_one(webhook: WebhookInfo, as_json: bool) -> None:
    if as_json:
        print(webhook.model_dump_json())
    else:
        print_list([webhook], as_json)


def print_secret(webhook: WebhookInfo, as_json: bool) -> None:
    if as_json:
        print(webhook.model_dump_json())
    else:
        tell(f"The signing secret of webhook {webhook.id}, {webhook.name}, is shown only now:")
        put(webhook.secret or "")


def print_deliveries(deliveries: Sequence[WebhookDelivery], as_json: bool) -> None:
    if as_json:
        _print_json(deliveries)
    elif deliveries:
        rows = [
            (d.id, f"{d.created_at:%Y-%m-%d %H:%M}", d.type, f"{d.state}. {d.problem}".strip(". "))
            for d in deliveries
        ]
        _print_table(("ID", "UTC", "TYPE", "STATE"), rows)
    else:
        tell("Nothing has been sent to it in the last 30 days.")


def await_result(team: Webhooks, webhook: int, delivery: WebhookDelivery, as_json: bool) -> None:
    """Waits for the first attempt, prints how it went, and exits with 1 unless it succeeded."""
    deadline = time.monotonic() + RESULT_SECONDS
    while delivery.state == "pending" and time.monotonic() < deadline:
        time.sleep(0.2)
        delivery = team.delivery(webhook, delivery.id)
    if as_json:
        print(delivery.model_dump_json())
    if delivery.state != "delivered":
        tell(delivery.problem or "No worker has sent it yet. It stays queued.", "red")
        raise typer.Exit(1)
    tell(f"Delivered {delivery.id}. The receiver answered {delivery.status_code}.", "green")


def _yes(value: bool) -> str:
    return "yes" if value else "no"


def _print_json(rows: Sequence[BaseModel]) -> None:
    print(json.dumps([each.model_dump(mode="json") for each in rows]))


def _print_table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(*heads, box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for row in rows:
        table.add_row(*map(inert, row))
    console(stderr=False).print(table)
