"""Makes room in the window. The user's request is kept word for word."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from agent_worker.answers import reminders
from agent_worker.conversation import Conversation, Draft
from agent_worker.errors import TreadleError
from agent_worker.events import Compacted, Live, Notice
from agent_worker.history import items, retained
from agent_worker.history.handoff import handoff, shorten
from agent_worker.history.items import BYTES_PER_TOKEN, Compaction, Item, Message
from agent_worker.history.translation import portable, without_images
from agent_worker.history.window import Window
from agent_worker.model.errors import (
    Busy,
    ContextOverflow,
    ProviderError,
    SafetyStop,
    Transient,
)
from agent_worker.prompt import prompt_text
from agent_worker.short_request import retries_after
from agent_worker.summary import PURPOSE, SUMMARY_TOKENS, summarise

ANSWER_TOKENS = 8192
EARLIER_REQUEST_TOKENS = 20_000
# After this many compactions in a row, each at most one step apart, the turn fails.
MAX_IN_A_ROW = 4


class WindowTooSmall(TreadleError):
    pass


def default_limit(window: int) -> int:
    """Returns 90% of the context window, or less if the answer needs the room."""
    return min(window * 9 // 10, window - min(ANSWER_TOKENS, window // 4))


class Compactor:
    def __init__(self, conversation: Conversation, limit: int, window_size: int) -> None:
        self._conversation = conversation
        self._window_size = window_size
        self._limit = limit
        self._remote = conversation.dialect.remote_compaction
        self._in_a_row = 0
        self._steps_then = -2

    def due(self, adding: Sequence[Item]) -> bool:
        return (
            self._conversation.window.tokens + sum(item.tokens() for item in adding) >= self._limit
        )

    def has_material(self) -> bool:
        """Says whether the window holds more than its context and its open requests."""
        history = self._conversation.window.items
        return any(
            not isinstance(item, Message)
            or item.role == "assistant"
            or item.tag == items.EARLIER_REQUEST
            for item in history
        )

    def compact(
        self,
        context: Sequence[Item],
        adding: Sequence[Item] = (),
        refusal: ProviderError | None = None,
        *,
        by_hand: bool = False,
    ) -> None:
        """Opens a smaller window that begins with `context` and has room for `adding`."""
        room = self._room(context, adding, refusal)
        if self._remote and (history := self._ask_provider(context, room)):
            self._conversation.open(self._draft("remote", history, ""))
        else:
            self._conversation.open(self._summarised(context, room, by_hand=by_hand))

    def auto_compact(
        self,
        context: Sequence[Item],
        adding: Sequence[Item] = (),
        refusal: ProviderError | None = None,
    ) -> None:
        """Compacts, or fails if compacting has become all that the turn does."""
        if self._is_too_soon():
            raise refusal or self._too_small("it is full again after every step")
        self.compact(context, adding, refusal)
        self._steps_then = self._conversation.replies

    def after_refusal(self, context: Sequence[Item], refusal: ProviderError) -> Draft | None:
        """Returns a compacted window to try, for a refusal that may have another cause than size.

        It is local, since the provider's own compaction could retain what it refuses.
        """
        if self._is_too_soon():
            raise refusal
        try:
            room = self._room(context, (), refusal)
            draft = self._summarised(context, room, retries_after(refusal))
        except Transient:
            raise refusal from None
        except WindowTooSmall:
            return None
        self._steps_then = self._conversation.replies
        text = f"The provider refused the conversation ({refusal.words}), so it was compacted."
        return replace(draft, events=[Notice(text=text), *draft.events])

    def start_over(
        self, context: Sequence[Item], requests: Sequence[Item], refusal: ProviderError
    ) -> Draft:
        """Returns a window with only the context and these requests, for when all else fails."""
        note = items.message("developer", prompt_text("started-over"))
        history = [*context, note, *map(without_images, requests)]
        text = (
            f"The provider refused the conversation ({refusal.words}), so the model goes on from "
            "the files and the latest request alone."
        )
        return Draft(self._conversation.draft(history), "history rejected", [Notice(text=text)])

    def apply_streamed(self, context: Sequence[Item]) -> None:
        """Drops all that came before a compaction item, if a reply has brought one."""
        window = self._conversation.window
        if (position := window.streamed_compaction) is None:
            return
        blob = window.items[position].tagged(items.HANDOFF)
        # Calls of the same reply that came before it still have their outputs after it.
        calls = Window(0, window.config, window.items[:position]).open_calls.values()
        after = [*portable(calls), *window.items[position + 1 :]]
        after = [item for item in after if item.tag != items.REQUEST]
        history = self._assemble(context, [blob, *after], self._limit // 10)
        self._conversation.open(self._draft("streamed", history, ""))

    def _is_too_soon(self) -> bool:
        """Counts a compaction, and says whether too many have come one step apart."""
        crowded = self._conversation.replies - self._steps_then <= 1
        self._in_a_row = self._in_a_row + 1 if crowded else 1
        return self._in_a_row > MAX_IN_A_ROW

    def _room(
        self, context: Sequence[Item], adding: Sequence[Item], refusal: ProviderError | None
    ) -> int:
        """Returns how many tokens the record of earlier work may take."""
        fixed = self._conversation.draft([*self._assemble(context, [], 0), *adding]).tokens
        room = (self._limit - fixed) // 2
        if room < self._limit // 10:
            raise self._too_small(f"its instructions and the request alone take about {fixed:,}")
        if refusal is None:
            return room
        # The real limit is below what was refused, whatever the settings say.
        return min(room, max((self._conversation.window.tokens - fixed) // 2, SUMMARY_TOKENS))

    def _summarised(
        self,
        context: Sequence[Item],
        room: int,
        retries: int = Transient.retries,
        *,
        by_hand: bool = False,
    ) -> Draft:
        self._show_waits([])
        summary = summarise(
            self._conversation, self._window_size, self._show_waits, retries, by_hand=by_hand
        )
        summary = shorten(summary, room * BYTES_PER_TOKEN * 3 // 4)
        memory = handoff(summary)
        history = self._assemble(context, memory, room - sum(item.tokens() for item in memory))
        return self._draft("local", history, summary)

    def _assemble(self, context: Sequence[Item], memory: list[Item], room: int) -> list[Item]:
        window = self._conversation.window
        plan = [] if any(item.tag == items.PLAN for item in memory) else portable(window.plan)
        note = items.message("developer", prompt_text("compacted"))
        return [
            *context,
            *_earlier_requests(window, room),
            *memory,
            *plan,
            note,
            *window.open_requests,
            *reminders.in_a_row(window.items),
        ]

    def _assemble_around(
        self, context: Sequence[Item], output: list[Item], room: int
    ) -> list[Item]:
        """Keeps a provider's output whole, and adds only what it has not retained."""
        window = self._conversation.window
        kept = Window(0, window.config, retained.retagged(output, window))
        known = set(map(retained.identity, output))
        before = [item for item in context if item.tag not in kept.latest]
        before += [i for i in _earlier_requests(window, room) if retained.identity(i) not in known]
        after = [
            item
            for item in context
            if retained.identity(kept.latest.get(item.tag, item)) != retained.identity(item)
        ]
        after += [] if kept.plan else portable(window.plan)
        if count := len(kept.open_requests):
            verb = "one is" if count == 1 else f"{count} are"
            note = prompt_text("compacted-retained").format(count=verb)
            after.append(items.message("developer", note))
        else:
            after += [items.message("developer", prompt_text("compacted")), *window.open_requests]
        return [*before, *kept.items, *after, *reminders.in_a_row(window.items)]

    def _draft(
        self, method: Literal["remote", "local", "streamed"], history: list[Item], summary: str
    ) -> Draft:
        old, new = self._conversation.window, self._conversation.draft(history)
        earlier = sum(item.tag == items.EARLIER_REQUEST for item in history)
        noun = "request" if earlier == 1 else "requests"
        kept = {
            "the instructions and permissions": True,
            "the active request": old.open_requests,
            "the plan": old.plan,
            f"{earlier} earlier {noun}": earlier,
        }
        event = Compacted(
            method=method,
            tokens_before=old.tokens,
            tokens_after=new.tokens,
            kept=[words for words, present in kept.items() if present],
            summary=summary,
        )
        return Draft(new, "compaction", [event])

    def _ask_provider(self, context: Sequence[Item], room: int) -> list[Item]:
        """Returns the history as the provider compacts it. If it cannot, it is not asked again."""
        conversation, model = self._conversation, self._conversation.model
        config = model.protocol.compact_config(conversation.window.config)
        asked = conversation.draft(conversation.window.items, config)
        self._show_waits([])
        try:
            # It gives up soon, since a summary will do too.
            reply = conversation.side_request(model.compact, asked, PURPOSE, self._show_waits, 1)
        except (SafetyStop, Busy):
            raise
        except ProviderError as error:
            self._remote = isinstance(error, ContextOverflow)
            return []
        ours = set(map(retained.identity, [*context, *conversation.window.open_requests]))
        added = [item for item in reply.items if retained.identity(item) not in ours]
        size = sum(item.tokens() for item in added)
        if reply.usage:  # Use the provider's count of what it wrote, as encryption enlarges that.
            blobs = sum(item.tokens() for item in added if isinstance(item, Compaction))
            size += reply.usage.output_tokens - blobs
        self._remote = retained.is_usable(reply.items) and size <= room
        return self._assemble_around(context, reply.items, room - size) if self._remote else []

    def _show_waits(self, live: Sequence[Live]) -> None:
        waits = [each for each in live if each.kind == "waiting"]
        self._conversation.journal.show([Live("waiting", "Compacting the conversation"), *waits])

    def _too_small(self, why: str) -> WindowTooSmall:
        return WindowTooSmall(
            f"The model's context window is too small to go on in: it is compacted at "
            f"{self._limit:,} tokens, and {why}. Raise the model's window in Settings or in "
            "TREADLE_CONTEXT_WINDOW, or choose a larger model; then retry."
        )


def _earlier_requests(window: Window, room: int) -> list[Item]:
    """Returns the newest earlier requests that fit, oldest first. The oldest may be shortened."""
    asked = [i for i in window.items if i.tag in (items.REQUEST, items.EARLIER_REQUEST)]
    room, kept = min(room, EARLIER_REQUEST_TOKENS), list[Item]()
    for item in reversed(asked[: len(asked) - len(window.open_requests)]):
        if isinstance(item, Message) and room > 100:
            text = shorten(item.text, room * BYTES_PER_TOKEN)
            kept.insert(0, items.message("user", text, items.EARLIER_REQUEST))
            room -= kept[0].tokens()
    return kept
