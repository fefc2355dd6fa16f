"""Has the model write notes on its work, from as much of the history as the provider takes."""

from collections.abc import Iterator, Sequence

from agent_worker.conversation import Conversation
from agent_worker.history import items
from agent_worker.history.handoff import latest_events, recap
from agent_worker.history.items import Item, Message, Output
from agent_worker.history.repair import repair_all
from agent_worker.history.translation import portable, without_images
from agent_worker.model import errors
from agent_worker.model.reply import Show
from agent_worker.prompt import prompt_text
from agent_worker.short_request import fail_if_all_is_refused

PURPOSE = "compaction request"
SUMMARY_TOKENS = 1000
_TOO_LONG = (errors.ContextOverflow, errors.AboveRateLimit, errors.CutShort)


def summarise(
    conversation: Conversation, window_size: int, show: Show, retries: int, *, by_hand: bool
) -> str:
    """Returns the model's notes, or a log of the latest events if it is refused to the end."""
    model, window = conversation.model, conversation.window
    config = model.protocol.summary_config(window.config)
    question = items.message("user", prompt_text("summarise"))
    # Trim first, since some providers silently drop old messages instead of refusing.
    history = _fitted(window.items, window.tokens + SUMMARY_TOKENS - window_size)
    fallbacks, lacks_last_step = None, False
    while True:
        asked = conversation.draft([*history, question], config)
        try:
            reply = conversation.side_request(model.respond, asked, PURPOSE, show, retries)
        except errors.ProviderError as error:
            if isinstance(error, errors.Refused) and (setting := error.setting(config)):
                config = config.without(setting)
                continue
            is_refusal = isinstance(error, errors.Refused | errors.CutShort)
            if not (is_refusal or _may_be_the_history(error, by_hand)):
                raise
            retries = retries if is_refusal else 0
            fallbacks = fallbacks or _fallbacks(history, error)
            if following := next((each for each in fallbacks if each[0] != history), None):
                history, lacks_last_step = following
                continue
            if not is_refusal:
                raise  # The provider fails on anything, so the history is not to blame.
            if not isinstance(error, _TOO_LONG):
                fail_if_all_is_refused(conversation, error)
            return recap(conversation.journal.recent_events())
        if not (notes := reply.text.strip()):
            return recap(conversation.journal.recent_events())
        if lacks_last_step:
            return f"{notes}\n\n{latest_events(conversation.journal.recent_events())}"
        return notes


def _may_be_the_history(error: errors.ProviderError, by_hand: bool) -> bool:
    """Says whether a request may have failed because of the history that it carried.

    A gateway can time out on a long history, or its firewall can object to a command in it.

    An outage or a lost right is more likely, so that is assumed unless a person asks to compact.
    """
    if by_hand and not isinstance(error, errors.Busy | errors.Unreachable):
        return isinstance(error, errors.Transient | errors.AccessDenied)
    return isinstance(error, errors.ServerError)


def _fitted(history: list[Item], excess: int) -> list[Item]:
    while excess > 0 and (fewer := trim(history)) != history:
        excess -= sum(item.tokens() for item in history) - sum(item.tokens() for item in fewer)
        history = fewer
    return history


def _fallbacks(history: list[Item], error: Exception) -> Iterator[tuple[list[Item], bool]]:
    """Yields ever smaller histories, each with whether it lacks the model's last step."""
    unreadable = list if isinstance(error, errors.ReasoningRejected) else None
    plain = [without_images(item) for item in repair_all(portable(history, unreadable))]
    steps = _steps(plain)
    if not isinstance(error, _TOO_LONG) or any(item.has_image for item in history):
        yield plain, False
    if len(steps) > 1:
        yield trim(plain), False
    if not steps:
        return
    if isinstance(error, _TOO_LONG) and len(steps) > 1:
        yield trim(plain, 0.5), False
    # The provider took everything before the last step, so whatever it refuses is likely there.
    earlier = [item for position, item in enumerate(plain) if position not in steps[-1]]
    for share in (0, 0.5, 0.75, 0.9, 1):
        yield trim(earlier, share), True


def trim(history: Sequence[Item], share: float = 0.25) -> list[Item]:
    """Drops the oldest share of the model's steps, each together with its outputs."""
    steps, dropped = _steps(history), set[int]()
    to_drop = share * sum(history[position].tokens() for step in steps for position in step)
    for step in steps:
        if to_drop > 0:
            dropped.update(step)
            to_drop -= sum(history[position].tokens() for position in step)
    return [item for position, item in enumerate(history) if position not in dropped]


def _steps(history: Sequence[Item]) -> list[list[int]]:
    """Returns the positions of each of the model's replies, with those of its outputs."""
    steps: list[list[int]] = []
    for position, item in enumerate(history):
        ours = isinstance(item, Message) and item.role != "assistant"
        if ours or item.tag == items.HANDOFF:
            continue
        before = history[position - 1]
        follows = steps and steps[-1][-1] == position - 1
        if not follows or (isinstance(before, Output) and not isinstance(item, Output)):
            steps.append([])
        steps[-1].append(position)
    return steps
