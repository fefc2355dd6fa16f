"""schemathesis makes requests from the OpenAPI document, and holds the answers to it."""

import hypothesis
import schemathesis
from django.core.wsgi import get_wsgi_application
from hypothesis import strategies
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from agent_worker.scripted.replies import say, shell
from tests.support.api import Api
from webapp.api import access

EXAMPLES = 12
LAST = ("detach_repository", "erase_task")


def test_no_request_makes_a_server_error(
    owner, start, work, model, provider, origin, repository, settings, monkeypatch
):
    monkeypatch.setattr(access, "REQUESTS_A_MINUTE", 10**6)
    # It would move every request to another thread and back.
    settings.MIDDLEWARE = [each for each in settings.MIDDLEWARE if "servestatic" not in each]
    provider.zdr_approved = True  # Or every message would be refused once the task has ZDR.
    provider.save()
    model.will([shell("touch a")], [say("Done.")])
    ours = {"task_id": str(work(start()).pk), "repository_id": repository.pk}
    headers = Api(owner).headers
    schema = schemathesis.openapi.from_wsgi("/api/v1/openapi.json", get_wsgi_application())
    operations = {
        each.ok().definition.raw["operationId"]: each.ok() for each in schema.get_all_operations()
    }
    pinned = {
        "attach_repository": {"address": str(origin)},
        "save_mcp_server": {"target": "true"},
        "add_webhook": {"url": "no address"},
        "create_task": {"repository": repository.pk},
    }
    succeeded = set()

    def send(name, case):
        case.path_parameters |= {k: v for k, v in ours.items() if k in case.path_parameters}
        if isinstance(case.body, dict):
            # No generated text may become a host or a path that Treadle would go to.
            case.body |= pinned.get(name, {})
        elif name == "attach_repository":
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
    assert {"get_task", "get_diff", "stop_turn", "change_environment", *LAST} <= succeeded
