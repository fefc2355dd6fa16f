from agent_worker.environment import due, snapshot
from agent_worker.lib.stop import Stop
from agent_worker.sandbox.protocol import STATE
from tests.support.agent import bash

CHANGES = [
    "touch -r uv.lock /tmp/was; echo 2 > uv.lock; touch -r /tmp/was uv.lock",
    "mkdir -p 'new é/requirements'; echo a > 'new é/requirements/dev.txt'",
    "echo 2 > target",
    "rm uv.lock",
    "echo 'new é' > .gitignore",
    "rm ~/.treadle-locks",
]


def test_every_change_to_a_lock_file_is_found_and_other_work_costs_no_full_look(
    sandbox, monkeypatch
):
    looks, scripts = [], due.DueScripts()
    monkeypatch.setattr(due, "act", lambda *given: looks.append(1) or snapshot.act(*given))

    def after(script):
        bash(sandbox, script)
        return scripts.find(sandbox, Stop())

    bash(
        sandbox, f"git init -q --bare {STATE}/git; echo 1 | tee uv.lock target; ln -s target go.mod"
    )
    snapshot.act(sandbox, "mark_locks")
    assert after("true") == [b"resume"]
    snapshot.act(sandbox, "mark_resumed")
    assert after("true") == []
    assert after("echo 1 > main.py; mkdir node_modules; touch node_modules/package.json") == []
    assert len(looks) == 2

    for script in CHANGES:
        assert after(script) == [b"setup"], script
        snapshot.act(sandbox, "mark_locks")
        assert after("true") == []
    sandbox.close()
    assert after("true") == [b"resume"]

    # If the files cannot be listed, an unchanged list means nothing.
    after(f"rm -r {STATE}/git")
    looks.clear()
    after("true")
    assert looks
