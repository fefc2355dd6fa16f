"""No text that Treadle sends runs as a quick action."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.gitlab_stage import GitLabStage
from tests.support.gitlab_state import quick_actions
from webapp.forges.gitlab_text import as_written, without_quick_actions
from webapp.forges.protocol import NewLineComment, NewReview, Ref

ORDERS = [
    "/merge",
    "Done.\n/approve\n",
    "Done.\r\n/MERGE\r\n",
    "Done.\n\r/merge",
    "  \t/close",
    "```\n/merge\n```",
    "````\n```\n````\n/label ~bug",
    "<details>\n\n/merge\n\n</details>",
    ">>>\n/assign_reviewer @all",
    "/me\rrge",
]
PIECES = ["/", "merge", "me", "rge", "/close", "\n", "\r", " ", "\t", "`", "\0", "\u2060", "x", "."]


@pytest.mark.parametrize("text", ORDERS)
def test_an_order_is_stopped_wherever_it_stands(text):
    assert quick_actions(text)[0]
    assert not quick_actions(without_quick_actions(text))[0]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_no_text_holds_an_order_afterwards_and_each_reads_back_as_written(text):
    safe = without_quick_actions(text)
    assert not quick_actions(safe.replace("\0", ""))[0]
    assert as_written(safe).split() == text.replace("\0", "").split()


def test_paths_and_comments_in_code_stay_as_they_are():
    code = "/usr/bin/env\n/index.html\n// a\n/* b */\nrun /merge\n"
    assert without_quick_actions(code) == code


def test_every_way_of_writing_is_covered(gitlab):
    stage, text = GitLabStage(gitlab), "Done.\n\n/merge\n/approve"
    forge, repo, issue = stage.forge, stage.repo, Ref(stage.open_issue())
    gitlab.add_files(stage.alice, repo, {"b.py": "1\n"}, new_branch="fix")
    forge.open_pull(repo, "fix", "main", "Fix", text, draft=False)
    forge.edit_pull(repo, 1, "/merge\n" + "long " * 100, text, draft=False)
    pull = forge.pull(repo, 1)
    for ref in (issue, pull.ref):
        forge.edit_comment(repo, forge.post_comment(repo, ref, text), text)
    comment = NewLineComment("b.py", 1, 1, text, "/close\n")
    forge.post_review(repo, 1, NewReview(pull.head_commit, f"Summary\n{text}", [comment]))
    (line,) = stage.activity(pull.ref)[-1].comments
    forge.reply(repo, 1, line.reply_to, text)

    assert gitlab.commands == []
    assert (pull.body, pull.title[:11]) == (text, "/merge long")
    # Applied as a suggestion, it would put an invisible character into the code.
    assert line.body == f"{text}\n\n```\n/close\n```"
    stage.comment(stage.bob, pull.ref, text)
    assert [gitlab.commands.pop(0) for _ in range(2)] == ["merge", "approve"]
