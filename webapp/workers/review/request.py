"""Writes the message with which a round begins."""

import sys

from agent_worker.review.diff import Page
from agent_worker.review.findings import Finding
from webapp.pulls.markdown import visible_text
from webapp.pulls.prompts import untrusted
from webapp.reviews.models import Round

MAX_NAMED_TESTS = 20
NO_VERDICT = (
    "You reported nothing with report_finding, so the author will see no finding. If you found a "
    'problem, report it now. If you found none, answer again and begin with "No findings."'
)


def about_round(current: Round, pages: list[Page], findings: list[Finding], room: int) -> str:
    content = current.content
    parts = [f"Review commit {current.head}. Its merge base is {current.base}.", content.request]
    if content.since:
        parts.append(
            f"You reviewed {content.since[:10]} before. The diff below has only what is new since "
            f"then, or was not read then. `git diff {current.base[:10]}` shows the whole change."
        )
    parts.append(untrusted("description", visible_text(content.description), room // 8))
    if proof := content.proof:
        failing = [*proof.broken.tests, *proof.failing.tests][:MAX_NAMED_TESTS]
        parts.append(f"Treadle ran the repository's checks on it: {proof.headline}.")
        if failing:
            names = "\n".join(each.name for each in failing)
            parts.append(untrusted("tests that fail with the change", names, room // 16))
    if findings:
        listed = "\n".join(
            f"{each.number}. ({each.state}) {each.place}: {each.title}. {each.evidence}"
            for each in findings
        )
        parts.append(
            "These findings were reported earlier. Repeat none of them. Close each open one that "
            "is now fixed, with resolve_finding."
        )
        parts.append(untrusted("earlier findings", listed, room // 8))
    given = len(content.pages_read)
    diff = "\n".join(page.text for page in pages[:given])
    parts.append("In the diff, a line begins with its number in the changed file.")
    parts.append(untrusted("diff", diff, sys.maxsize))
    if given < len(pages):
        parts.append(
            f"The diff has {len(pages)} pages, and that was up to page {given}. Read the others "
            "with read_diff. Those that you do not read are listed for the author as not reviewed."
        )
    return "\n\n".join(filter(None, parts))
