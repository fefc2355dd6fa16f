"""Puts a person's message in a thread's inbox, and queues a turn to read it."""

from collections.abc import Sequence

from agent_worker.errors import TreadleError
from agent_worker.events import UserMessage
from agent_worker.history.items import BYTES_PER_TOKEN, TOKENS_PER_IMAGE
from agent_worker.lib.images import problem_with
from agent_worker.lib.text import clean_text
from webapp.accounts.models import User
from webapp.lib.db.writes import insert
from webapp.threads import record
from webapp.threads.actions.guards import (
    check_funds,
    count_message,
)
from webapp.threads.models import InboxMessage, Status, Thread

MAX_PROMPT_CHARACTERS = 200_000
MAX_IMAGES = 6


def clean_prompt(thread: Thread, prompt: str) -> str:
    """Checks a message's length, normalises its text and masks the secrets in it."""
    text = clean_text(prompt.strip())
    if len(text) > MAX_PROMPT_CHARACTERS:
        raise TreadleError(
            f"The message has {len(text):,} characters, and the limit is "
            f"{MAX_PROMPT_CHARACTERS:,}. Commit long material to the repository and name its file."
        )
    if not text:
        raise TreadleError("The message is empty. Say what you would like done.")
    return record.masker_for(thread).mask(text.replace("\0", "\ufffd"))


def post_message(
    thread: Thread, user: User, text: str, images: Sequence[bytes], quoted: str = ""
) -> None:
    """Adds a message to the inbox and the transcript, and queues a turn if none is running.

    `quoted` is appended for the model only.
    """
    check_fit(thread, text, images)
    check_funds(thread, user)
    count_message(user)
    deliver(thread, user, text, images, quoted)


def check_fit(thread: Thread, text: str, images: Sequence[bytes]) -> None:
    """Refuses a message that the thread's model cannot take."""
    tokens = len(text) // BYTES_PER_TOKEN + len(images) * TOKENS_PER_IMAGE
    if tokens > (room := thread.model.compaction_limit // 2):
        raise TreadleError(
            f"The message takes about {tokens:,} tokens, and {thread.model.name} has room for "
            f"{room:,}. Shorten it, or choose a model with a larger window."
        )
    if len(images) > MAX_IMAGES:
        raise TreadleError(f"A message can have at most {MAX_IMAGES} images.")
    for number, image in enumerate(images, 1):
        if problem := problem_with(image):
            raise TreadleError(f"Attachment {number} {problem}.")


def deliver(
    thread: Thread, user: User, text: str, images: Sequence[bytes], quoted: str = ""
) -> None:
    """Does the work of `post_message`, for a message that has passed its checks."""
    names = [thread.write_file(image) for image in images]
    sealed = thread.key.seal(text + quoted)
    insert(InboxMessage(thread=thread, author=user, sealed_text=sealed, images=names))
    thread.message_pending = thread.under_way
    said = UserMessage(text=text, author=user.display_name, images=names)
    if thread.status == Status.WAITING:  # A message in place of an answer.
        record.store_events(thread, [said])
        record.answer(thread, "withdrawn", user)
        record.set_status(thread, Status.QUEUED)
    elif thread.under_way:
        record.add_events(thread, [said], "message_pending")
    else:
        record.store_events(thread, [said])
        record.queue_turn(thread, user)
