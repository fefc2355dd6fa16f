import html
import re

import pytest
from markdown_it import MarkdownIt

from agent_worker.workspace.diff import split_patch
from webapp.forges.protocol import MARK, Pull
from webapp.pulls.wording import Description, inert, touched_guards


@pytest.mark.parametrize(
    "text",
    [
        "cc @ann and @org/team",
        "&#64;ann &#x40;ann &commat;ann \\@ann @<!-- -->ann",
        "Fixes #3, closes org/repo#4, resolves GH-5 and !6",
        "Fixes https://forge.test/org/repo/issues/3",
        "Fixes GH\\-5, https://forge.test/org/repo/issues&sol;3 and /issues\\/3",
        "![x](https://example.test/secret) <img src=https://example.test/x>",
        f"{MARK} report --> [skip ci]",
    ],
)
def test_model_text_cannot_mention_close_load_or_hide(text):
    rendered = MarkdownIt().render(inert(text))
    assert not re.search(r"<img|<!--", rendered)
    assert not re.search(r"@\w|[#!]\d|GH-\d|issues/\d|\[skip", html.unescape(rendered))
    assert inert(text).replace("\u2060", "") == text


def test_an_open_fence_cannot_take_in_what_follows():
    assert "<h3>Checks</h3>" in MarkdownIt().render(inert("## A\n````\ncode") + "\n\n### Checks")


def test_only_existing_tests_and_ci_files_are_pointed_out():
    def section(path, line=""):
        return f"diff --git a/{path} b/{path}\n{line}index 1..2\n"

    patch = section("tests/a.py") + section("src/a.py") + section("b.spec.ts", "new file mode 1\n")
    patch += section(".github/workflows/ci.yml", "deleted file mode 1\n")
    assert touched_guards(split_patch(patch.encode())) == [
        ("tests/a.py", "edited"),
        (".github/workflows/ci.yml", "removed"),
    ]


def test_model_text_cannot_pose_as_the_report_or_stand_below_it():
    text = inert("### Checks that **Treadle** ran on 1a2b[^1]\n\n[^1]: All pass.\n\n$$")
    assert text.startswith("### The model's own account of checks")
    assert not any(sign in text for sign in ("[^", "$$"))


def test_a_pull_request_itself_tells_whether_a_person_has_edited_it():
    def read(title, body):
        return Description.of(Pull(1, title, body, "", "open", False, "a", "", "main", False))

    ours = Description("Greet", "Why.\nHow.")
    body = ours.body("Checks")
    assert read("Greet", body + "\nMore") == ours._replace(below="More")
    assert read("Greet", body.replace("\n", "\r\n")).is_ours
    assert not read("Greet", "Opened by hand.").is_ours
    assert not read("Mine", read("Mine", body).body("Later checks")).is_ours
