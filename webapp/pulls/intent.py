"""Tells from a comment's words whether it asks for a review, a fix, or a look at CI."""

import re

from webapp.pulls.markdown import own_words, visible_text

_POLITE = (
    r"(?:\W|(?:please|pls|plz|kindly|hey|hi|ok|okay|yes|yeah|sure|thanks|good catch|agreed|now"
    r"|just|(?:can|could|would|will) (?:you|u)|go ahead and|mind)\b)*+"
)
_REVIEW = re.compile(
    rf"(?i){_POLITE}(?:(?:do|give|run|start|ready for)(?: it| this| me| us)? )?(?:an? |another )?"
    r"(?:(?:quick|full|thorough) )?(?:(?:code[ -]?|re-?|security )?review(?:ing)?|ptal)\b"
    # As in "review comments are in", where it is a noun.
    r"(?! (?:comments?|feedback|findings?|notes?)\b)(?P<rest>(?s:.*))"
)
_FILLER = re.compile(
    r"(?i)(?:\W|(?:this|it|the|my|of|for|me|pr|mr|pull|merge|request|changes?|code|again|now"
    r"|please|pls|plz|thanks|thank you|thx)\b)*+"
)
_EDIT = (
    r"(?:address|apply|correct|rename|refactor|rewrite|change|update|remove|delete|add|commit"
    r"|push|implement|improve|clean|resolve|make|use|replace|revert|patch)"
)
_OBJECT = (
    r"(?:it|them|that|those|these|this|the|any\w*|all|what\w*|every\w*|an?|some|up|your|if"
    r"|where|issues|bugs|problems|tests|missing)\b(?! (?:comments?|notes?|sure|suggestions?)\b)"
)
_THEN_EDIT = re.compile(
    rf"(?i)(?:\band|\bthen|\balso|[,.;&+\n]) *(?:please )?(?:fix\b|{_EDIT} {_OBJECT})"
)
_FIX = re.compile(rf"(?i){_POLITE}(?:fix|do (?:it|that|so)|go ahead|{_EDIT}(?! sure))\b")
_CI_PART = r"(?:builds?|checks?|jobs?|tests?|lint(?:er|ing)?|workflows?|actions)"
_BAD = r"(?:fail\w*|red|broken?)"
_CI = re.compile(
    rf"(?i)\b(?:fix (?:the )?(?:ci|pipelines?|{_CI_PART})|{_BAD} (?:ci|pipelines?|{_CI_PART})"
    rf"|(?:ci|pipelines?|{_CI_PART})(?:'s| is| are| has| have| still| keeps?)* "
    rf"(?:{_BAD}|green|pass))\b"
)


def review_focus(body: str, mention: re.Pattern[str]) -> str | None:
    """Returns the words of a request for a review, or None if the comment is no such request.

    They are empty if they say no more than "review this". A comment that also asks for a change,
    like "review the naming and fix it", is work for a task that can edit.
    """
    found = _REVIEW.match(_addressed(own_words(body), mention))
    if not found or _THEN_EDIT.search(found["rest"]):
        return None
    # Code gives no orders, but it can name what to look at.
    said = _addressed(visible_text(body).rpartition("</quote>")[2], mention)
    if not (with_code := _REVIEW.match(said)):
        with_code, said = found, found[0]
    return "" if _FILLER.fullmatch(with_code["rest"]) else said


def asks_for_fix(body: str, mention: re.Pattern[str]) -> bool:
    said = _addressed(own_words(body), mention)
    return bool(_FIX.match(said) or _THEN_EDIT.search(said))


def is_about_ci(body: str) -> bool:
    return bool(_CI.search(own_words(body)))


def _addressed(text: str, mention: re.Pattern[str]) -> str:
    """Returns what follows the mention or, as in "Please review, @treadle", the sentence before."""
    if not (found := mention.search(text)):
        return ""
    after = re.sub(r"^(?:[\s,:]|@[\w/-]+)+", "", text[found.end() :]).strip()
    if not _FILLER.fullmatch(after):
        return after
    return re.split(r"\n|[.!?] ", text[: found.start()].strip())[-1]
