"""Puts an eval's figures into words, and claims no more than they show."""

from collections import Counter
from decimal import Decimal

from agent_worker.replay.statistics import LEVEL
from webapp.evals.report import EvalComparison, EvalReport
from webapp.threads.wording import dollars

FEW_CASES = 6
"""With fewer, even a model that wins every case could have done so by luck."""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def progress(found: EvalReport) -> str:
    commits = count(len(found.cases) + len(found.passed_over), "commit")
    spent = sum((each.spent for each in found.scores), Decimal())
    text = f"{len(found.cases)} of {count(found.last, 'case')} found in {commits}"
    if found.runs_planned:
        text += f", {found.runs_done} of {count(found.runs_planned, 'run')} done"
    return f"{text}, {dollars(spent)} spent." if spent else f"{text}."


def headline(found: EvalReport) -> str:
    is_finished = found.state == "finished"
    if not found.compared:
        if not is_finished:
            return "No case has a score from every model yet."
        if not found.cases:
            return "None of the latest commits can serve as a case, so no model was run."
        return "No case has a score from every model, so there is nothing to compare."
    first, *others = found.scores
    lead = "" if is_finished else "So far, "
    solved = f"{first.solved} of {count(found.compared, 'case')}"
    if not others:
        return f"{lead}{first.model} solved {solved}."
    if first.solved == others[0].solved:
        tied = [each.model for each in found.scores if each.solved == first.solved]
        return f"{lead}{', '.join(tied[:-1])} and {tied[-1]} each solved {solved}."
    if all(each.significant for each in found.comparisons):
        return f"{lead}{first.model} solved the most, {solved}. Luck is unlikely to explain that."
    return f"{lead}{first.model} solved the most, {solved}, but its lead could be luck."


def comparison(first: str, other: EvalComparison) -> str:
    if not (other.wins or other.losses):
        return f"{first} and {other.model} solved the same cases, so these cannot tell them apart."
    facts = (
        f"{first} solved {count(other.wins, 'case')} that {other.model} did not, "
        f"and {other.model} solved {other.losses or 'none'} that {first} did not."
    )
    if other.wins == other.losses:
        return f"{facts} That favours neither."
    if other.p_value == 1:
        return f"{facts} That is too close to show that either is better."
    often = "under 1%" if other.p_value < 0.01 else f"{other.p_value:.0%}"
    chance = f"Equally good models would differ that much {often} of the time"
    if other.significant:
        return f"{facts} {chance}, so the difference is probably real."
    if other.p_value < LEVEL:
        return f"{facts} {chance}, which among this many models can still be luck."
    return f"{facts} {chance}, so this does not show that either is better."


def notes(found: EvalReport, *, is_searching: bool) -> list[str]:
    said = []
    if not is_searching and len(found.cases) < found.last:
        said.append(_too_few(found))
    if found.state == "finished" and 0 < found.compared < FEW_CASES and found.comparisons:
        said.append(f"It takes at least {FEW_CASES} cases to tell two models apart.")
    if left_out := sum(any(run.result == "error" for run in each.runs) for each in found.cases):
        errors = (f"{count(s.errors, 'run')} of {s.model}" for s in found.scores if s.errors)
        said.append(
            f"The provider or Treadle failed in {' and '.join(errors)}, which counts against no "
            f"model. The figures leave out {count(left_out, 'case')} for all of them."
        )
    if beyond_all := sum(
        all(run.result == "unsolved" for run in each.runs) for each in found.cases
    ):
        said.append(
            f"Every model failed on {count(beyond_all, 'case')}. Check in the transcripts whether "
            "the tests demand something that the description does not give."
        )
    return said


def _too_few(found: EvalReport) -> str:
    looked = count(len(found.cases) + len(found.passed_over), "commit")
    text = f"The search ended after {looked}, with {len(found.cases)} of {found.last} cases."
    for reason, times in Counter(each.explanation for each in found.passed_over).most_common(1):
        text += f" The most common reason to pass one over ({times}): {reason}."
    return text


def shortfall(must_fix: int, fixed: int, broken: int, *, gave_up: bool) -> str:
    text = f"Fixed {fixed} of {count(must_fix, 'test')}"
    text += f", and broke {broken}." if broken else "."
    return f"{text} It reached a limit or got stuck." if gave_up else text
