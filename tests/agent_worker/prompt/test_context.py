from dataclasses import replace
from datetime import date

import pytest

from agent_worker import items
from agent_worker.prompt import Context
from agent_worker.prompt.agents_md import MAX_BYTES, read_agents_md
from agent_worker.sandbox.protocol import Command

CONTEXT = Context("main", date(2026, 1, 1), "Be brief.", "Use tabs.")


def test_an_unchanged_context_adds_nothing():
    assert CONTEXT.news(CONTEXT.news([])) == []


def test_a_change_is_appended_and_a_withdrawal_is_said():
    history = [*CONTEXT.news([]), items.message("user", "Go")]
    changed = replace(CONTEXT, agents_md="Use spaces.", developer_instructions="")
    withdrawn, agents = changed.news(history)
    assert "no longer apply" in withdrawn.text
    assert "Use spaces." in agents.text
    assert changed.news([*history, withdrawn, agents]) == []


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("true", ""),
        ("echo a > AGENTS.md; echo b > AGENTS.override.md", "b"),
        ("echo a > AGENTS.md; echo > AGENTS.override.md", "a"),
        (r"printf '\357\273\277a\r\nb\r\n' > AGENTS.md", "a\nb"),
        (r"printf '\377\376a\0b\0' > AGENTS.md", "ab"),
        ("mkfifo AGENTS.md", ""),
        (
            "git init -q; mkdir api; echo a > api/AGENTS.md; git add .",
            "These govern their own folders:\n- api/AGENTS.md",
        ),
    ],
)
def test_agents_md_is_read_however_it_was_saved(sandbox, script, expected):
    sandbox.run(Command(["bash", "-c", script], 30))
    assert read_agents_md(sandbox) == expected


def test_a_long_agents_md_is_cut_and_says_so(sandbox):
    sandbox.run(Command(["bash", "-c", "seq 100000 > AGENTS.md"], 30))
    text = read_agents_md(sandbox)
    assert len(text) < MAX_BYTES + 100
    assert text.endswith("Read the file for the rest.]")
