"""Answers a review's line comments, once the agent has answered the review."""

from collections.abc import Sequence
from contextlib import suppress

from agent_worker.events import AgentMessage, TurnEnded, UserMessage
from webapp.forges.protocol import MARK, LineComment, NotFound, Ref
from webapp.pulls.comments import own_activity
from webapp.pulls.copies import Post, marked, posting, take_back
from webapp.pulls.models import Commit, Reply, publication_of
from webapp.pulls.prompts import replies_in
from webapp.pulls.wording import inert, link_to
from webapp.threads.models import Job, Status, Step, Thread, Turn
from webapp.threads.record import read_events
from webapp.threads.references import limited_references


def number_comments(
    thread: Thread | None, comments: Sequence[LineComment]
) -> dict[int, LineComment]:
    """Gives each comment the number by which the model refers to it, unique in the thread."""
    last = thread.replies.order_by("ordinal").last() if thread else None
    return dict(enumerate(comments, last.ordinal + 1 if last else 1))


def owe_replies(thread: Thread, ref: Ref, numbered: dict[int, LineComment]) -> None:
    for ordinal, comment in numbered.items():
        thread.replies.create(
            **ref._asdict(),
            reply_to=comment.reply_to,
            ordinal=ordinal,
            after_event=thread.last_event,
        )


def write_reply(reply: Reply) -> None:
    """Posts the reply if the agent has answered. Otherwise it falls due when a turn completes."""
    thread, repository = reply.thread, reply.thread.repository
    if reply.late_posts:
        take_back(reply, reply.ref, _posted(reply)[1:])
    if reply.sent or thread.erased_at or _awaits_pick_or_push(thread):
        return
    if not (answer := _answer(reply)):
        return
    if not (reply.tried and _posted(reply)):
        body = "\n\n".join([_mark(reply), *_parts(reply, *answer)])
        Reply.objects.filter(pk=reply.pk).update(tried=True)
        with posting(reply), suppress(NotFound):  # The comment is gone.
            repository.forge().reply(repository.name, reply.number, reply.reply_to, body)
    Reply.objects.filter(pk=reply.pk).update(sent=True)


def _mark(reply: Reply) -> str:
    return f"{MARK} reply {reply.pk} -->"


def _posted(reply: Reply) -> list[Post]:
    """Finds the reply on the forge, which may have taken it though no answer came."""
    return marked(own_activity(reply.repository, reply.ref, reply.created_at), _mark(reply))


def _awaits_pick_or_push(thread: Thread) -> bool:
    """Holds an attempt's reply back until the pick, and until it can name the pushed commit."""
    if not (thread.attempt and thread.turn):
        return False
    return thread.unpicked or (thread.under_way and thread.turn.job == Job.PUBLISH)


def _answer(reply: Reply) -> tuple[Turn, str] | None:
    """Finds the turn that answered the comment, and what the agent said to it.

    Once the review's turn was cut short and something else was asked, the agent's last message is
    about that. From then on, only a paragraph that names the comment counts.
    """
    thread = reply.thread
    answering = thread.turns.answered().filter(unread=0)
    turns = {turn.last_event: turn for turn in answering}
    said: list[str] = []
    cut_short = set_aside = False
    for number, event in read_events(thread, reply.after_event):
        match event:
            case AgentMessage():
                said.append(event.text)
            case UserMessage() if cut_short:
                said, cut_short, set_aside = [], False, True
            case TurnEnded() if event.status != Status.COMPLETED:
                cut_short = True
            case TurnEnded() if number in turns:
                found = map(replies_in, said)
                own = [each[reply.ordinal] for each in found if reply.ordinal in each]
                if own or not set_aside:
                    return turns[number], (own or said or [""])[-1]
    return None


def _parts(reply: Reply, turn: Turn, text: str) -> list[str]:
    thread = reply.thread
    if limited_references(thread):  # The answer could quote what the forge's readers may not see.
        return [f"The agent has answered. [Read the transcript]({link_to(thread)})."]
    parts = [inert(text)] if text else []
    if commit := _commit_for(reply, turn):
        parts.append(f"Pushed {commit.sha}.")
    elif reason := publication_of(thread).reason:
        parts.append(f"No commit is pushed yet. {inert(reason)}")
    return parts or [f"The agent changed nothing. [Read the transcript]({link_to(thread)})."]


def _commit_for(reply: Reply, turn: Turn) -> Commit | None:
    """Finds the turn's commit: not one that was on its way when the review came, or a later one."""
    thread = reply.thread
    steps = Step.objects.filter(turn__thread=thread, request_file="").order_by("pk")
    if not (read := steps.filter(created_at__gte=reply.created_at).first()):
        return None
    commits = thread.commits.filter(pushed_at__gte=read.created_at).order_by("pk")
    if later := steps.filter(turn__gt=turn.pk).first():
        commits = commits.filter(pushed_at__lt=later.created_at)
    return commits.last()
