"""schemathesis makes requests from the OpenAPI document, and holds the answers to it."""

import socket

import hypothesis
import pytest
import schemathesis
from django.core.wsgi import get_wsgi_application
from hypothesis import strategies
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from agent_worker.scripted.replies import say, shell
from tests.support.api import Api
from tests.support.model import API_KEY
from webapp.accounts.actions.invitations import invite
from webapp.accounts.models import Role
from webapp.api import access
from webapp.forges.actions import connect
from webapp.oversight.actions import add_note

EXAMPLES = 12
LAST = (
    *("delete_note", "revoke_invitation", "remove_member", "remove_forge", "remove_provider"),
    *("detach_repository", "erase_task"),
)


@pytest.fixture
def only_loopback(monkeypatch):
    """Looks up no other name, and fails the test if anything asks for one."""
    real, others = socket.getaddrinfo, []

    def look_up(host, *arguments, **options):
        if host != "127.0.0.1":
            others.append(host)
            raise socket.gaierror
        return real(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    yield
    assert not others


@pytest.mark.usefixtures("only_loopback")
def test_no_request_makes_a_server_error(
    owner, member, start, work, model, provider, origin, repository, github, settings, monkeypatch
):
    monkeypatch.setattr(access, "REQUESTS_A_MINUTE", 10**6)
    monkeypatch.setattr("webapp.files.actions.OPENING_SECONDS", 0)  # No worker opens a sandbox.
    # It would move every request to another thread and back.
    settings.MIDDLEWARE = [each for each in settings.MIDDLEWARE if "servestatic" not in each]
    provider.zdr_approved = True  # Or every message would be refused once the task has ZDR.
    provider.save()
    model.will([shell("touch a")], [say("Done.")])
    thread, team = work(start()), provider.team
    monkeypatch.setattr(settings.CONFIG, "private_hosts", f"127.0.0.1:{model.server_port}")
    token = github.user("bot").token
    ours = {
        "task_id": str(thread.pk),
        "repository_id": repository.pk,
        "provider_id": provider.pk,
        "model_id": provider.models.last().pk,
        "forge_id": connect(owner, team, kind="github", url=github.url, token=token).pk,
        "person_id": member.pk,
        "invitation_id": invite(owner, team, Role.MEMBER)[0].pk,
        "note_id": add_note(owner, thread, "Seen").pk,
        "number": 1,
    }
    headers = Api(owner).headers
    schema = schemathesis.openapi.from_wsgi("/api/v1/openapi.json", get_wsgi_application())
    operations = {
        each.ok().definition.raw["operationId"]: each.ok() for each in schema.get_all_operations()
    }
    server = {"base_url": model.url, "api_key": API_KEY, "dialect": "custom"}
    server["models"] = provider.model_names()  # Or the model above would be retired.
    pinned = {
        **dict.fromkeys(["add_provider", "change_provider"], server | {"test": False}),
        **dict.fromkeys(["try_new_provider", "try_provider"], server),
        "add_webhook": {"url": model.url},
        "change_webhook": {"url": model.url},
        "connect_forge": {"url": github.url},
        "attach_repository": {"address": str(origin)},
        "save_mcp_server": {"target": "true"},
        "allow_host": {"host": "*.example.test"},
        "steer_automatic_setup": {"host": "*.example.test"},
        "change_environment": {"setup_hosts": [], "agent_hosts": []},
        "create_review": {"url": github.url},
        "create_task": {"repository": repository.pk},
    }
    assert pinned.keys() <= operations.keys()
    succeeded = set()

    def send(name, case):
        case.path_parameters |= {k: v for k, v in ours.items() if k in case.path_parameters}
        if isinstance(case.body, dict):
            # No generated text may become a host or a path that Treadle would go to.
            case.body |= pinned.get(name, {})
        elif name in pinned:
            return
        response = case.call(headers=headers)
        case.validate_response(response, checks=[not_a_server_error, response_schema_conformance])
        if response.status_code < 300:
            succeeded.add(name)

    # A stream does not end, so it has tests of its own.
    for name in [each for each in operations if each not in (*LAST, "stream_events")] + [*LAST]:
        operation = operations[name]
        modes = (
            [*GenerationMode] if operation.body or operation.query else [GenerationMode.POSITIVE]
        )
        cases = strategies.one_of([operation.as_strategy(generation_mode=mode) for mode in modes])

        @hypothesis.settings(
            max_examples=EXAMPLES if modes[1:] else 1,
            suppress_health_check=list(hypothesis.HealthCheck),
            phases=[hypothesis.Phase.generate],
        )
        @hypothesis.given(strategies.just(name), cases)
        def run(name, case):
            send(name, case)

        run()
    assert {"get_usage", "search_transcripts", "change_provider_model", "try_forge"} <= succeeded
    assert {"get_task", "get_diff", "stop_turn", "change_environment", *LAST} <= succeeded
