import pytest

from agent_worker.prompt.project import read_project
from agent_worker.prompt.project_files import MAX_AGENTS_BYTES
from agent_worker.sandbox.protocol import Command


def project(sandbox, script, folder=""):
    assert sandbox.run(Command(["bash", "-c", script], 30)).ok
    return read_project(sandbox, folder)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("true", ""),
        ("echo a > AGENTS.md; echo b > AGENTS.override.md", "b"),
        ("echo a > AGENTS.md; echo > AGENTS.override.md", "a"),
        (r"printf '\357\273\277a\r\nb\r\n' > AGENTS.md", "a\nb"),
        (r"printf '\377\376a\0b\0' > AGENTS.md", "ab"),
        (r"printf 'Don\222t touch the fa\347ade' > AGENTS.md", "Don\u2019t touch the façade"),
        ("mkfifo AGENTS.md", ""),
        (
            "git init -q; mkdir api; echo a > api/AGENTS.md; git add .",
            "These govern their own folders:\n- api/AGENTS.md",
        ),
    ],
)
def test_agents_md_is_read_however_it_was_saved(sandbox, script, expected):
    assert project(sandbox, script).agents_md == expected


def test_files_come_from_the_root_down_and_share_one_cap(sandbox):
    script = "mkdir -p a/b c; seq 5000 > AGENTS.md; "
    script += "yes x | head -9000 > a/b/AGENTS.md; echo no > c/AGENTS.md"
    text = project(sandbox, script, "a/b").agents_md
    assert text.index("\n5000\n") < text.index("/workspace/a/b/AGENTS.md") < text.index("x\nx\n")
    assert MAX_AGENTS_BYTES < len(text) < MAX_AGENTS_BYTES + 200
    assert text.endswith("Read /workspace/a/b/AGENTS.md.]")
    assert "no" not in text


@pytest.mark.parametrize(
    ("front", "name", "description"),
    [
        (r"---\nname: ship\ndescription: >\n  Cuts a\n  release\n---", "ship", "Cuts a release"),
        (r"---\r\nname: ship\r\ndescription: Use when: late\r\n---", "ship", "Use when: late"),
        (r"---\n- a list\n---", "folder", ""),
        ("No front matter", "folder", "No front matter"),
    ],
)
def test_a_skill_is_found_whatever_its_front_matter(sandbox, front, name, description):
    script = f"mkdir -p .agents/skills/folder; printf -- '{front}' > .agents/skills/folder/SKILL.md"
    assert project(sandbox, script).skills[name].description == description


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp932"])
def test_a_cut_inside_a_character_spoils_nothing_before_it(sandbox, tmp_path, encoding):
    project(sandbox, "true")
    text = "x" + "テストを実行してください。" * 3000
    (tmp_path / "box/work/AGENTS.md").write_text(text, encoding)
    assert read_project(sandbox, "").agents_md.startswith(text[:9000])
