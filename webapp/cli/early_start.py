"""Sends the task of `treadle run` to a server before the command has loaded its libraries.

Typer, httpx and pydantic take longer to import than the server takes to reach the model. This
handles only the usual cases. For anything else it gives up, and the command does the work and
reports what is wrong. Both send one idempotency key, so a lost reply starts no second task.
"""

import json
import os
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from agent_worker.errors import TreadleError
from agent_worker.lib.network import LOOPBACK, company_proxy, tls_context
from webapp.cli.server_address import authorization, base_url, named_server
from webapp.cli.server_repositories import addresses_for, find_attached
from webapp.cli.signals import hold_ctrl_c
from webapp.repos.address import issue_in

TIMEOUT_SECONDS = 3
_SWITCHES = ("--json", "--zdr")
_FIELDS = {"--branch": "branch", "--model": "model"}
_RULES = {"--mode": "mode", "--approvals": "policy", "--cwd": "folder", "--effort": "effort"}


class EarlyStart(NamedTuple):
    key: str = ""
    reply: bytes = b""
    """The task as the server has described it, if it is known to have started."""


def start_early(arguments: list[str]) -> EarlyStart:
    key = os.urandom(16).hex()
    with suppress(TreadleError, OSError, HTTPException, ValueError, LookupError, TypeError):
        if (server := named_server()) and (request := read_request(arguments)):
            return EarlyStart(key, _send(*server, *request, key))
    return EarlyStart(key)


def read_request(arguments: list[str]) -> tuple[str | None, dict[str, Any]] | None:
    """Returns `--repo` and the rest of the body, unless the arguments need the full parser."""
    words, prompts = iter(arguments), []
    options: dict[str, str] = {}
    for word in words:
        if not word.startswith("-"):
            prompts.append(word)
        elif word in options or word not in ("--repo", *_SWITCHES, *_FIELDS, *_RULES):
            return None
        else:
            options[word] = "" if word in _SWITCHES else next(words, "-")
    if len(prompts) != 1 or any(value.startswith("-") for value in options.values()):
        return None
    body: dict[str, Any] = {"prompt": prompts[0]}
    body |= {name: options[flag] for flag, name in _FIELDS.items() if flag in options}
    if rules := {name: options[flag] for flag, name in _RULES.items() if flag in options}:
        body["rules"] = rules
    if "--zdr" in options:
        body["zdr"] = True
    return None if issue_in(body["prompt"]) else (options.get("--repo"), body)


def _send(server: str, token: str, address: str | None, body: dict[str, Any], key: str) -> bytes:
    url, headers = urlsplit(base_url(server)), authorization(token)
    host = url.hostname or ""
    if company_proxy(url.scheme, host, url.port):
        return b""
    connection = (
        HTTPSConnection(url.netloc, timeout=TIMEOUT_SECONDS, context=tls_context())
        if url.scheme == "https"
        else HTTPConnection(url.netloc, timeout=TIMEOUT_SECONDS)
    )
    with closing(connection):
        connection.request("GET", f"{url.path}api/v1/repositories?limit=200", headers=headers)
        addresses = addresses_for(address, is_this_host=host in LOOPBACK)  # While it answers.
        page = json.load(connection.getresponse())
        repository = find_attached(addresses, page["items"])
        if repository is None or page["next"]:
            return b""
        # An argument that is not UTF-8 fails here, and is left to the command to decode.
        content = json.dumps(body | {"repository": repository}, ensure_ascii=False).encode()
        headers |= {"Content-Type": "application/json", "Idempotency-Key": key}
        hold_ctrl_c()
        connection.request("POST", f"{url.path}api/v1/tasks", content, headers)
        reply = connection.getresponse()
        return reply.read() if reply.status == 201 else b""
