import hashlib
import hmac
import json

import pytest

from tests.support.github_spec import webhook_examples
from webapp.forges.github import GitHub
from webapp.forges.protocol import BadHook

forge = GitHub("https://github.example.test", "token", "secret")


def signed(body, event="issues", secret=b"secret"):
    digest = hmac.new(secret, body, hashlib.sha256).hexdigest()
    headers = {"X-GitHub-Event": event, "X-GitHub-Delivery": "d-1"}
    return headers | {"X-Hub-Signature-256": f"sha256={digest}"}


def test_every_published_example_is_read():
    examples = webhook_examples()
    assert set(GitHub.HOOK_EVENTS) <= set(examples)
    for event, payloads in examples.items():
        for payload in payloads:
            body = json.dumps(payload).encode()
            hook = forge.read_hook(signed(body, event), body)
            assert (hook.id, hook.event) == ("d-1", event)
            assert hook.repo == (payload.get("repository") or {}).get("full_name", "")
            if event in ("issues", "issue_comment"):
                assert hook.ref.number == payload["issue"]["number"]
            elif event.startswith("pull_request"):
                assert hook.ref.number == payload["pull_request"]["number"]
            elif event in ("check_run", "check_suite"):
                assert (hook.ref, hook.commit) == (None, payload[event]["head_sha"])
            elif event == "status":
                assert (hook.ref, hook.commit) == (None, payload["sha"])


@pytest.mark.parametrize(
    ("headers", "body", "problem"),
    [
        ({}, b"{}", "signature"),
        (signed(b"{}", secret=b"other"), b"{}", "signature"),
        (signed(b"{}") | {"X-Hub-Signature-256": "sha256=é"}, b"{}", "signature"),
        (signed(b"payload=%7B%7D"), b"payload=%7B%7D", "application/json"),
        (signed(b"[]"), b"[]", "not a forge's JSON"),
        (signed(b'{"issue": {"number": -1}}'), b'{"issue": {"number": -1}}', "not a forge's JSON"),
        (signed(b"{}", event=""), b"{}", "headers"),
    ],
)
def test_a_bad_delivery_is_refused(headers, body, problem):
    with pytest.raises(BadHook, match=problem):
        forge.read_hook(headers, body)
