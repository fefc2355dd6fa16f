"""Sends requests, retries what is worth retrying, and gives way to a stop at any moment."""

import math
import random
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from agent_worker.events import Live
from agent_worker.history.window import RequestConfig, Window
from agent_worker.lib.masking import Masker
from agent_worker.lib.stop import Stop
from agent_worker.model.endpoint import Endpoint
from agent_worker.model.errors import Busy, CutShort, ProviderError, Transient
from agent_worker.model.protocols import PROTOCOLS, RequestEncoder
from agent_worker.model.reply import Reply, Show, Usage

if TYPE_CHECKING:
    from agent_worker.model.transport import Route

IDLE_SECONDS = 300
LONGEST_WAIT_SECONDS = 300
# A request fails once the provider has been busy, or says that it will be, for this long.
BUSY_SECONDS = 20 * 60
# Rates are limited by the minute. A longer wait has a cause that other tasks may not share.
LONGEST_SHARED_WAIT_SECONDS = 60
SECONDS_BETWEEN_NOTICES = 10 * 60


class RequestGuard:
    """Decides whether and when a request may be sent. This one only waits out rate limits."""

    _busy_until = 0.0

    def before_request(self, config: RequestConfig) -> float:
        """Returns the seconds to wait before asking again, or 0 to send. Raises to refuse.

        It is called before every attempt, retries included.
        """
        return max(self._busy_until - time.monotonic(), 0)

    def while_waiting(self) -> None:
        """Raises to end a request, or the wait for one. It is called every few seconds."""

    def provider_busy(self, seconds: float) -> None:
        """Notes that the provider wants no request for this long."""
        self._busy_until = time.monotonic() + seconds


class ModelClient:
    def __init__(
        self,
        endpoint: Endpoint,
        stop: Stop,
        guard: RequestGuard | None = None,
        *,
        masker: Masker | None = None,
        notify: Callable[[str], None] = lambda text: None,
        is_watched: Callable[[], bool] = lambda: False,
        retry: bool = True,
        first_delay: float = 0.2,
        idle_seconds: float = IDLE_SECONDS,
    ) -> None:
        from agent_worker.model.transport import Route  # Slow to load, and few commands need it.

        self.protocol = PROTOCOLS[endpoint.dialect.protocol]
        self._route = Route(endpoint, self.protocol.PATH, idle_seconds)
        self._compact_route = Route(endpoint, self.protocol.COMPACT_PATH, idle_seconds)
        self._guard = guard or RequestGuard()
        self._masker = masker or Masker(endpoint.secrets())
        self._notify = notify
        """Stores why the turn waits, for the command line and the API, which get no live text."""
        self._is_watched = is_watched
        """Says whether anyone sees the live text."""
        self._notified_at = -math.inf
        self._in_notice: type[Transient] | None = None
        """The kind of failure that this request has left a notice of."""
        self._stop = stop
        self._retry = retry
        self._first_delay = first_delay
        self.lost: list[Usage | None] = []
        """The usage of each reply that ended early, which the caller charges and clears."""
        self._encoded: tuple[Window, int, RequestEncoder] | None = None
        """The window that was last sent, how many items it had then, and their encoder."""

    def respond(self, window: Window, show: Show, retries: int = Transient.retries) -> Reply:
        """Returns a whole reply. Nothing of a broken one is kept, so asking again is safe."""
        return self._post(self._route, window, show, retries)

    def compact(self, window: Window, show: Show, retries: int) -> Reply:
        """Asks the provider to compact a window."""
        return self._post(self._compact_route, window, show, retries)

    def _encode(self, window: Window) -> bytes:
        """Returns a window's request, encoding only the items added since it was last sent."""
        if self._encoded and self._encoded[0] is window:
            _, length, encoder = self._encoded
        else:
            length, encoder = 0, self.protocol.Encoder(window.config)
        encoder.extend(window.items[length:])
        self._encoded = (window, len(window.items), encoder)
        return encoder.body()

    def _post(self, route: "Route", window: Window, show: Show, retries: int) -> Reply:
        request, self._in_notice = self._encode(window), None
        failures = refusals = 0
        busy_since = math.inf
        while True:
            self._wait_for_guard(window.config, show)
            try:
                return self._attempt(route, request, show)
            except Busy as error:
                busy_since = min(busy_since, time.monotonic())
                if not self._retry or time.monotonic() - busy_since + error.wait > BUSY_SECONDS:
                    raise
                # A wait that the provider names is believed at first, but may be only milliseconds.
                delay = self._delay(error, min(refusals if error.wait > 0 else refusals + 3, 8))
                # If it is refused again, the cause may be this request, so it then waits alone.
                if refusals == 0 and delay <= LONGEST_SHARED_WAIT_SECONDS:
                    self._guard.provider_busy(delay)
                refusals += 1
                self._wait(delay, error, "Trying again", show)
            except Transient as error:
                limit = min(retries, error.retries)
                if not self._retry or failures >= limit:
                    raise
                delay = self._delay(error, failures)
                failures += 1
                self._wait(delay, error, f"Trying again ({failures} of {limit})", show)
            show([])

    def _attempt(self, route: "Route", request: bytes, show: Show) -> Reply:
        reader, check = self.protocol.Reader(show), self._guard.while_waiting
        try:
            return route.post(request, reader, self._stop, check, is_watched=self._is_watched())
        except Exception as error:
            if reader.usage or isinstance(error, CutShort):
                self.lost.append(reader.usage)
            if isinstance(error, ProviderError):
                error.mask(self._masker.mask)
            raise

    def _delay(self, error: Transient, doublings: int) -> float:
        backoff = self._first_delay * 2.0**doublings * random.uniform(0.9, 1.1)
        return min(max(error.wait, backoff), LONGEST_WAIT_SECONDS)

    def _wait(self, seconds: float, error: Transient, plan: str, show: Show) -> None:
        if seconds >= 1 and time.monotonic() - self._notified_at > SECONDS_BETWEEN_NOTICES:
            self._notified_at, self._in_notice = time.monotonic(), type(error)
            self._notify(f"{error.cause} The turn waits.")
        # The notice is right above the countdown, which need not repeat it.
        text = plan if type(error) is self._in_notice else f"{error.cause} {plan}"
        # Without jitter, all who waited would be refused together again.
        left = seconds + random.uniform(0, self._first_delay)
        while left > 0:
            self._count_down(left, text, show)
            left -= 1

    def _wait_for_guard(self, config: RequestConfig, show: Show) -> None:
        waited = False
        while (left := self._guard.before_request(config)) > 0:
            left += random.uniform(0, self._first_delay)
            self._count_down(left, "The provider is busy or is limiting the rate. Going on", show)
            waited = True
        if waited:
            show([])

    def _count_down(self, left: float, text: str, show: Show) -> None:
        """Shows the seconds that are left, and waits for at most one of them."""
        show([Live("waiting", f"{text} in {max(round(left), 1)} s.")])
        self._stop.check_between_steps()  # Nothing is under way, so a shutdown need not wait.
        self._stop.sleep(min(left, 1))
        self._guard.while_waiting()
