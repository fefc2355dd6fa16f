import httpx
import pytest

from agent_worker.scripted.replies import shell, think
from agent_worker.scripted.server import ScriptedServer

USER = {"type": "message", "role": "user", "content": "hi"}
THOUGHT, CALL = think("x"), shell("ls")
OUTPUT = {"type": "function_call_output", "call_id": CALL["call_id"], "output": ""}


@pytest.mark.parametrize(
    ("history", "complaint"),
    [
        ([THOUGHT, CALL], "No tool output found"),
        ([THOUGHT, CALL, USER, OUTPUT], "No tool output found"),
        ([OUTPUT], "No tool call found"),
        ([THOUGHT, USER], "required following item"),
        ([CALL, OUTPUT], "required 'reasoning' item"),
        ([THOUGHT | {"encrypted_content": ""}, CALL, OUTPUT], "not found"),
        ([THOUGHT | {"status": "completed"}, CALL, OUTPUT], "Unknown parameter"),
    ],
)
def test_the_server_rejects_what_openai_rejects(history, complaint):
    with ScriptedServer(lambda request: [THOUGHT, CALL]) as server:

        def post(items):
            body = {"store": False, "input": [USER, *items]}
            return httpx.post(f"{server.url}/responses", json=body, trust_env=False)

        assert post([]).status_code == post([THOUGHT, CALL, OUTPUT]).status_code == 200
        refused = post(history)
    assert refused.status_code == 400
    assert complaint in refused.json()["error"]["message"]
