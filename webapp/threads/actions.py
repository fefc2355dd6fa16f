"""What people do to threads, from a page or from the command line."""

import re
import textwrap

from django.db import transaction

from agent_worker.errors import TreadleError
from agent_worker.events import Notice, UserMessage
from webapp.accounts.access import require
from webapp.accounts.models import Role, User
from webapp.providers.models import Model
from webapp.repos.actions import check_repository
from webapp.repos.models import Repository
from webapp.threads import announce, record
from webapp.threads.models import Status, Thread

MAX_PROMPT_CHARACTERS = 200_000
TITLE_CHARACTERS = 100


def start_thread(
    user: User, repository: Repository, model: Model, prompt: str, branch: str = ""
) -> Thread:
    require(user, repository.team, Role.MEMBER)
    thread = Thread(team=repository.team, repository=repository, model=model, created_by=user)
    _check_usable(thread)
    text = _clean_prompt(thread, prompt)
    thread.branch = _existing_branch(user, repository, branch.strip())
    thread.sealed_title = thread.key.seal(_title(text))
    with transaction.atomic():
        thread.save()
        _post(thread, user, text)
    return thread


@transaction.atomic
def send_message(user: User, thread: Thread, prompt: str, model: Model | None = None) -> None:
    """Starts a turn. During one, the model reads the message at its next step."""
    require(user, thread.team, Role.MEMBER)
    thread = record.lock(thread)
    _use_model(thread, model)
    _post(thread, user, _clean_prompt(thread, prompt))


@transaction.atomic
def retry_turn(user: User, thread: Thread, model: Model | None = None) -> None:
    """Go on from where a failed or stopped turn ended."""
    require(user, thread.team, Role.MEMBER)
    thread = record.lock(thread)
    if thread.status in (Status.FAILED, Status.CANCELLED):
        _use_model(thread, model)
        record.queue_turn(thread, user)


@transaction.atomic
def stop_turn(user: User, thread: Thread) -> None:
    require(user, thread.team, Role.MEMBER)
    thread = record.lock(thread)
    thread.message_pending = False
    if thread.status == Status.QUEUED:
        record.end_turn(thread, Status.CANCELLED)
    elif thread.active:
        thread.stop_requested = True
        thread.save()
        announce.thread_changed(thread)


def _clean_prompt(thread: Thread, prompt: str) -> str:
    text = re.sub(r"\r\n?", "\n", prompt).strip().lstrip("\ufeff")
    if len(text) > MAX_PROMPT_CHARACTERS:
        raise TreadleError(
            f"The message has {len(text):,} characters, and the limit is "
            f"{MAX_PROMPT_CHARACTERS:,}. Commit long material to the repository and name its file."
        )
    if not text:
        raise TreadleError("The message is empty. Say what you would like done.")
    return record.masker_for(thread).mask(re.sub("[\0\ud800-\udfff]", "\ufffd", text))


def _post(thread: Thread, user: User, text: str) -> None:
    thread.inbox.create(sealed_text=thread.key.seal(text))
    under_way = thread.active and thread.turn_id is not None
    thread.message_pending = under_way
    record.add_events(thread, [UserMessage(text=text, author=user.display_name)], "message_pending")
    if not under_way:
        record.queue_turn(thread, user)


def _use_model(thread: Thread, model: Model | None) -> None:
    changed = model is not None and model != thread.model
    if model is not None and changed:
        if thread.active:
            raise TreadleError("The model cannot change during a turn. Stop it, or wait for it.")
        if thread.model.provider.scripted or model.provider.scripted:
            raise TreadleError("The sample task keeps its scripted model. Start a new task.")
        thread.model = model
    _check_usable(thread)
    if changed:
        record.add_events(thread, [Notice(text=f"The model is now {thread.model.name}.")], "model")


def _check_usable(thread: Thread) -> None:
    repository, model = thread.repository, thread.model
    if model.provider.team_id != thread.team_id or model.retired:
        raise TreadleError(f"The model {model.name} is no longer offered. Choose another.")
    if repository.detached:
        raise TreadleError(f"{repository.name} is detached. An admin can attach it again.")
    if not repository.ready:
        raise TreadleError(
            f"Treadle may not read {repository.name} yet. Add this deploy key to the repository, "
            f"then try again:\n{repository.ssh_public_key}"
        )


def _existing_branch(user: User, repository: Repository, branch: str) -> str:
    """Empty stands for the remote's default, which a worker asks for."""
    if branch in repository.branches or (not branch and repository.default_branch):
        return branch
    listing = check_repository(user, repository)
    if branch not in listing.branches:
        branch = re.sub(r"^(refs/heads/|(refs/)?(remotes/)?origin/)", "", branch)
    return listing.resolve(branch)[0]


def _title(text: str) -> str:
    line = " ".join(text.partition("\n")[0].lstrip("# ").split()) or "Untitled"
    short = textwrap.shorten(line[: 2 * TITLE_CHARACTERS], TITLE_CHARACTERS, placeholder="…")
    return short if len(short) > 1 else line[:TITLE_CHARACTERS]
