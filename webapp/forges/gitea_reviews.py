"""Posts reviews on Gitea, which gathers a review's comments in a draft before it submits them."""

from collections.abc import Mapping
from contextlib import suppress

from webapp.forges import wire
from webapp.forges.http import MAX_PAGES, Api
from webapp.forges.protocol import MARK, ForgeError, NewLineComment
from webapp.forges.reviewing import unsent_review, with_suggestion


def line_comment(comment: NewLineComment) -> dict[str, object]:
    """Puts the comment on its last line. Gitea has neither ranges nor suggestions to apply."""
    first, last = comment.first_line, comment.last_line
    if comment.suggestion is not None:
        lines = f"line {last}" if first == last else f"lines {first} to {last}"
        lead = f"Suggested in place of {lines}:" if comment.suggestion else f"Remove {lines}."
        body = f"{comment.body}\n\n{lead}"
        comment = comment._replace(body=body, suggestion=comment.suggestion or None)
    return {"path": comment.path, "new_position": last, "body": with_suggestion(comment, "")}


def submit(api: Api, pull_path: str, fields: Mapping[str, object]) -> None:
    """Posts a review. A request that fails leaves its draft, which the next one would submit."""
    path = f"{pull_path}/reviews"
    _discard_draft(api, path)
    try:
        api.send(wire.Created, "POST", path, {"event": "COMMENT", **fields})
    except ForgeError:
        with suppress(ForgeError):
            _discard_draft(api, path)
        raise


def _discard_draft(api: Api, path: str) -> None:
    for page in range(1, MAX_PAGES):
        if not (reviews := api.get(list[wire.Review], path, page=page, limit=50)):
            return
        for review in reviews:
            # An instance admin is shown everyone's drafts.
            if review.state == "PENDING" and _is_own(api, review):
                comments = api.get(list[wire.Comment], f"{path}/{review.id}/comments")
                texts = [review.body, *(each.body for each in comments)]
                if not all(text.startswith(MARK) for text in texts if text):
                    raise unsent_review(api.host)
                api.send(object, "DELETE", f"{path}/{review.id}", {})
                return


def _is_own(api: Api, review: wire.Review) -> bool:
    return bool(review.user and review.user.id == api.get(wire.User, "/user").id)
