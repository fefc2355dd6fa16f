"""The files that a team wrote for Claude Code, Gemini CLI, Copilot or Cursor."""

from unittest.mock import Mock

import pytest

from agent_worker.prompt.project import read_project
from agent_worker.prompt.project_files import MAX_AGENTS_BYTES
from agent_worker.scripted.replies import say, shell
from tests.support.agent import MemoryJournal, bash, build_agent


@pytest.fixture
def write(sandbox):
    def write(files, script="true"):
        for name, text in files.items():
            bash(sandbox, f"install -D -m 644 /dev/null {name}; cat > {name}", text.encode())
        bash(sandbox, script)

    return write


def states(found):
    return [(each.path.removeprefix("/workspace/"), each.state) for each in found.files]


def paths(found):
    return [path for path, _ in states(found)]


def test_they_are_read_only_in_folders_without_an_agents_md(sandbox, write):
    names = ["CLAUDE.md", "GEMINI.md", ".github/copilot-instructions.md", ".cursorrules"]
    files = {f"{top}{name}": f"\ufeffOf {top}{name}\r\n" for top in ("", "a/") for name in names}
    write(files | {"AGENTS.md": " \n", "a/AGENTS.md": "Ours", "a/b/.claude/CLAUDE.md": "Deep"})
    found = read_project(sandbox, "a/b")
    assert paths(found) == [*names, "a/AGENTS.md", "a/b/.claude/CLAUDE.md"]
    assert found.agents_md.startswith("Treat each file")
    assert "--- /workspace/GEMINI.md ---\nOf GEMINI.md\n\n" in found.agents_md
    assert "Of a/" not in found.agents_md


def test_imports_follow_their_file_and_each_comes_once(sandbox, write):
    files = {
        "CLAUDE.md": "@docs/a.md @c.md @logo.png @docs, and ask @ada about @types/node",
        "docs/a.md": "@b.md @../CLAUDE.md",
        "docs/b.md": "@a.md @../c.md",
        "c.md": "C",
        "logo.png": "PNG\0\0\0\1\2\3\4" * 9,
        "GEMINI.md": "@./CLAUDE.md",
    }
    write(files)
    found = read_project(sandbox, "")
    assert paths(found) == ["CLAUDE.md", "docs/a.md", "docs/b.md", "c.md", "GEMINI.md"]


def test_imports_end_after_five_hops(sandbox, write):
    write({"CLAUDE.md": "@1.md"} | {f"{n}.md": f"@{n + 1}.md" for n in range(1, 8)})
    assert paths(read_project(sandbox, ""))[-1] == "5.md"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("mv x AGENTS.md; ln -s AGENTS.md CLAUDE.md", ["AGENTS.md", "more.md"]),
        ("mv x CLAUDE.md; ln -s CLAUDE.md AGENTS.md", ["AGENTS.md", "more.md"]),
        ("mv x AGENTS.md; echo @AGENTS.md > CLAUDE.md", ["AGENTS.md"]),
        ("mv x CLAUDE.md; ln -s CLAUDE.md GEMINI.md; cp CLAUDE.md .cursorrules", None),
        ("ln -s GEMINI.md CLAUDE.md; ln -s CLAUDE.md GEMINI.md; mkfifo .cursorrules", []),
    ],
)
def test_links_and_copies_are_read_once(sandbox, write, script, expected):
    write({"x": "Use tabs. @more.md", "more.md": "More"}, script)
    expected = ["CLAUDE.md", "more.md"] if expected is None else expected
    assert paths(read_project(sandbox, "")) == expected


def test_nothing_outside_the_workspace_is_read(sandbox, write):
    script = "mkdir /tmp/away; echo Private > /tmp/away/a.md; ln -s /tmp/away away; "
    script += "ln -s away/a.md AGENTS.md"
    write({"CLAUDE.md": "@../tmp/away/a.md @~/mine.md @away/a.md"}, script)
    found = read_project(sandbox, "")
    assert "Private" not in found.agents_md
    refused = [path for path, state in states(found) if state == "outside"]
    assert refused == ["AGENTS.md", "/tmp/away/a.md", "~/mine.md", "away/a.md"]


def test_a_rule_is_given_if_it_always_applies_and_listed_if_not(sandbox, write):
    fronts = {
        ".claude/rules/all.md": "",
        ".claude/rules/api.md": "paths:\r\n  - api/**",
        ".github/instructions/all.instructions.md": 'applyTo: "**"',
        ".github/instructions/py.instructions.md": 'applyTo: "**/*.py"',
        ".cursor/rules/always.mdc": "globs: *.go\r\nalwaysApply: true",
        ".cursor/rules/asked.mdc": "description: Migrations\r\nglobs:\r\nalwaysApply: false",
        ".cursor/rules/manual.mdc": "alwaysApply: false",
        ".cursor/rules/web/ts.mdc": "description:\r\nglobs: *.ts,*.tsx\r\nalwaysApply: false",
    }
    write({n: f"\ufeff---\r\n{front}\r\n---\r\nBody of {n}" for n, front in fronts.items()})
    text = read_project(sandbox, "").agents_md
    assert [name for name in fronts if f"Body of {name}" in text] == [
        ".claude/rules/all.md",
        ".github/instructions/all.instructions.md",
        ".cursor/rules/always.mdc",
    ]
    assert "alwaysApply" not in text
    assert text.splitlines()[-5:] == [
        "- /workspace/.claude/rules/api.md: (for api/**)",
        "- /workspace/.github/instructions/py.instructions.md: (for **/*.py)",
        "- /workspace/.cursor/rules/asked.mdc: Migrations",
        "- /workspace/.cursor/rules/manual.mdc: only when the user names it",
        "- /workspace/.cursor/rules/web/ts.mdc: (for *.ts,*.tsx)",
    ]


def test_the_files_of_other_folders_are_only_listed(sandbox, write):
    names = ["z/AGENTS.md", "z/CLAUDE.md", "a/CLAUDE.md", "b/.cursor/rules/x.mdc"]
    write(dict.fromkeys([*names, ".claude/CLAUDE.md"], "Text"), "git init -q; git add .")
    assert states(read_project(sandbox, "")) == [
        (".claude/CLAUDE.md", "read"),
        ("z/AGENTS.md", "listed"),
        ("a/CLAUDE.md", "listed"),
        ("b/.cursor/rules/x.mdc", "listed"),
    ]


def test_a_large_import_crowds_out_no_other_file(sandbox, write):
    write({"CLAUDE.md": "@big.md", "big.md": "x\n" * 50_000, "a/AGENTS.md": "Use tabs."})
    found = read_project(sandbox, "a")
    assert states(found) == [("CLAUDE.md", "read"), ("big.md", "cut"), ("a/AGENTS.md", "read")]
    assert len(found.agents_md) < MAX_AGENTS_BYTES + 400


def test_a_large_import_leaves_room_for_the_small_ones_after_it(sandbox, write):
    write({"CLAUDE.md": "@README.md @style.md", "README.md": "x" * 40_000, "style.md": "Tabs."})
    assert [each.state for each in read_project(sandbox, "").files] == ["read", "cut", "read"]


def test_a_secret_is_masked_before_the_cut(sandbox, write):
    write({"CLAUDE.md": "x" * (MAX_AGENTS_BYTES - 8) + "hunter2-hunter2"})
    found = read_project(sandbox, "", lambda text: text.replace("hunter2-hunter2", "[secret: A]"))
    assert "hunter" not in found.agents_md


def test_skills_come_from_all_three_folders_even_beside_an_agents_md(sandbox, write):
    places = [".agents/skills/a", ".claude/skills/a", ".claude/skills/b", ".github/skills/c"]
    files = {f"{place}/SKILL.md": "Do it." for place in [*places, "sub/.github/skills/b"]}
    files[".claude/skills/deploy/SKILL.md"] = "---\ndisable-model-invocation: true\n---"
    write(files | {"AGENTS.md": "Ours"})
    skills = read_project(sandbox, "sub").skills
    assert [name for name, skill in skills.items() if not skill.listed] == ["deploy"]
    assert skills["c"].description == "Do it."
    assert [skills[name].path.split("/")[2] for name in "abc"] == [".agents", "sub", ".github"]


@pytest.mark.parametrize("files", [{}, {"AGENTS.md": "Ask @ada"}, {"CLAUDE.md": "Use tabs."}])
def test_reading_takes_one_command_unless_there_are_imports(sandbox, write, files):
    write(files)
    watched = Mock(wraps=sandbox)
    read_project(watched, "")
    assert len(watched.method_calls) == 1


def test_an_edit_is_appended_and_shown_once(sandbox, write, model):
    write({"CLAUDE.md": "@style.md", "style.md": "Use tabs.", ".claude/skills/a/SKILL.md": "A"})
    model.will(
        [shell("echo 'Use spaces.' > style.md")],
        [shell("cat CLAUDE.md")],
        [say("Done.")],
        [shell("rm -r CLAUDE.md .claude")],
        [say("Gone.")],
    )
    journal = MemoryJournal()
    build_agent(model, sandbox, journal).run_turn()
    journal.send("Remove them")
    build_agent(model, sandbox, journal).run_turn()
    for old, new in zip(model.requests, model.requests[1:], strict=False):
        assert new == old | {"input": old["input"] + new["input"][len(old["input"]) :]}
    assert "style.md ---\nUse spaces." in model.requests[1]["input"][-1]["content"][0]["text"]
    summaries = [event.summary for event in journal.events("instructions_read")]
    assert summaries == ["CLAUDE.md, style.md; 1 skill", "CLAUDE.md, style.md; 1 skill", "none"]
