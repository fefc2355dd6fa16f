import html
import re

import pytest
from markdown_it import MarkdownIt

from webapp.pulls.wording import MARK, inert, touched_guards


@pytest.mark.parametrize(
    "text",
    [
        "cc @ann and @org/team",
        "&#64;ann &#x40;ann &commat;ann \\@ann @<!-- -->ann",
        "Fixes #3, closes org/repo#4, resolves GH-5 and !6",
        "Fixes https://forge.test/org/repo/issues/3",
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
    assert touched_guards(patch.encode()) == [
        ("tests/a.py", "edited"),
        (".github/workflows/ci.yml", "removed"),
    ]
