"""Builds what an eval's agent is asked: the issues that a change closes, or else its message."""

from collections.abc import Iterable, Sequence

from agent_worker.lib.text import clean_text
from agent_worker.prompt import prompt_text
from agent_worker.replay import history
from agent_worker.workspace.commits import Commits
from webapp.evals.models import Candidate
from webapp.forges.protocol import Forbidden, Issue, NotFound, Ref
from webapp.lib.db.connections import release_connection
from webapp.providers.models import Model
from webapp.pulls import prompts
from webapp.pulls.markdown import plain_line, visible_text
from webapp.repos.models import Repository
from webapp.workers.turn.context import TurnContext

MAX_NUMBERS = 5


def prompt_for(
    context: TurnContext, git: Commits, candidate: Candidate, models: Sequence[Model]
) -> tuple[str, list[int]]:
    """Returns the prompt, which is empty if nothing describes the change, and its issues' numbers.

    An issue's comments and a pull request's text are left out, as they tend to give the answer.
    """
    message = history.message_of(git.folder, candidate.commit, candidate.parent)
    issues = _issues_of(context.thread.repository, candidate, message)
    text = history.as_request(message)
    if issues:
        texts = (f"{plain_line(each.title)}\n\n{visible_text(each.body)}" for each in issues)
        text = "\n\n".join(each.strip() for each in texts)
    if not text:
        return "", []
    text = context.masker.mask(clean_text(text).replace("\0", "\ufffd"))
    text = history.without_later_ids(git.folder, text, candidate.parent)
    room = min(map(prompts.room_in, models))  # Every model gets the same text.
    quoted = prompts.untrusted("issue" if issues else "commit message", text, room)
    return f"{prompt_text('replay')}\n\n{quoted}", [each.number for each in issues]


def _issues_of(repository: Repository, candidate: Candidate, message: str) -> list[Issue]:
    """Finds the issues that the message or its pull request closes, as the tests cover them all."""
    if repository.connection is None:
        return []
    forge = repository.forge()
    release_connection()

    def read(numbers: Iterable[int]) -> Iterable[Issue]:
        for number in list(dict.fromkeys(numbers))[:MAX_NUMBERS]:
            try:
                found = forge.issue(repository.name, Ref(number))
            except (NotFound, Forbidden):
                continue
            # In a fork or after a move, the number can belong to something much later.
            if found.created_at <= candidate.committed_at and not found.is_confidential:
                yield found

    own = list(read(history.subject_numbers(message)))
    texts = [message, *(each.body for each in own if each.is_pull)]
    closed = read(number for text in texts for number in history.closed_numbers(text))
    return list({each.number: each for each in (*closed, *own) if not each.is_pull}.values())
