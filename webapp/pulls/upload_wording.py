"""Writes the part of a pull request that shows screenshots and the agent's attachments."""

import re
from collections.abc import Mapping
from itertools import accumulate
from urllib.parse import quote, unquote

from agent_worker.proof.screenshots import Page, Screenshots, Shot
from webapp.pulls.models import Commit, Publication
from webapp.pulls.uploads import Handover, has_zdr, published_handover
from webapp.pulls.wording import code_span, link_to, plain_text
from webapp.threads.attachments import of_answer
from webapp.threads.models import Thread
from webapp.threads.results.outcome import answer_of

ROOM = 4000
"""For each of the two sections."""


def pictures_section(publication: Publication, commit: Commit) -> str:
    thread = publication.thread
    if has_zdr(thread):
        why = "Screenshots are only on the task's page, since it has zero data retention."
        return why if commit.screenshots else ""
    urls = {row.file: thread.key.text(row.sealed_url) for row in publication.uploads.all()}
    parts = _screenshots(thread, commit.screenshots, urls) if commit.screenshots else []
    if handover := published_handover(publication):
        parts += _handover(thread, handover, urls)
    return "\n\n".join(parts)


def linked_answer(thread: Thread) -> str:
    """Returns the answer with links to its attachments, whose paths mean nothing elsewhere.

    Of a file that is not attached, or belongs to a ZDR task, only the caption is left.
    """
    answer = answer_of(thread)
    for each in of_answer(thread):
        path = f"<?(?:{re.escape(each.target)}|{re.escape(unquote(each.target))})>?"
        inline = rf"""!?\[([^][]*)\]\({path}(?: +["'][^"'\n]*["'])?\)"""
        if each.id and not thread.zdr:
            url = _address(thread, each.id, is_image=each.is_image)
            answer = re.sub(inline, rf"[\1]({url})", answer)
            answer = re.sub(rf"(?<=\]:) *{path}(?!\S)", f" {url}", answer)
        else:
            answer = re.sub(inline, r"\1", answer)
    return answer


def _screenshots(thread: Thread, found: Screenshots, urls: Mapping[str, str]) -> list[str]:
    sign = "⚠️ " if found.has_fault or found.base_problem else ""
    heading = f"### Screenshots that Treadle took of {found.commit[:10]}"
    pages = [_page(thread, page, urls) for page in found.pages]
    return [heading, f"{sign}**{plain_text(found.headline)}**", *_within_room(pages)]


def _page(thread: Thread, page: Page, urls: Mapping[str, str]) -> str:
    def cell(caption: str, shot: Shot) -> str:
        picture = _show(thread, shot.image, caption, urls, is_image=True) if shot.image else ""
        return " ".join(filter(None, [plain_text(shot.remark).replace("|", "&#124;"), picture]))

    shown = page.shown()
    rows = [[c for c, _ in shown], ["---" for _ in shown], [cell(*each) for each in shown]]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    tag = "<details>" if page.state == "unchanged" else "<details open>"
    return f"{tag}<summary>{code_span(page.url)}: {page.label}</summary>\n\n{table}\n\n</details>"


def _handover(thread: Thread, handover: Handover, urls: Mapping[str, str]) -> list[str]:
    remark = "The model chose these. They show its work as it stood when it answered."
    if not handover.is_latest:
        remark = "⚠️ The model attached these **before the latest work**, so they may be outdated."
    files = []
    for each in handover.attachments:
        caption = plain_text(each.caption or each.name)
        shown = _show(thread, each.id, caption, urls, is_image=each.is_image)
        files.append(f"{caption}\n\n{shown}" if shown.startswith("!") else shown)
    return ["### Attachments from the agent", remark, *_within_room(files)]


def _show(
    thread: Thread, file: str, caption: str, urls: Mapping[str, str], *, is_image: bool
) -> str:
    if not (url := urls.get(file)):
        return f"[{caption}]({_address(thread, file, is_image=is_image)})"
    return f"{'!' if is_image else ''}[{caption}]({quote(url, safe=':/%')})"


def _address(thread: Thread, file: str, *, is_image: bool) -> str:
    return f"{link_to(thread)}{'images' if is_image else 'attachments'}/{file}"


def _within_room(parts: list[str]) -> list[str]:
    fitting = sum(total <= ROOM for total in accumulate(map(len, parts)))
    rest = [f"And {len(parts) - fitting} more, on the task's page."] if parts[fitting:] else []
    return parts[:fitting] + rest
