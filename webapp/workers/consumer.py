"""How a worker connects to the broker, so that it takes wake-ups again soon after an outage."""

import logging
from typing import Any

from celery.worker import consumer
from celery.worker.state import maybe_shutdown
from kombu import Connection

log = logging.getLogger(__name__)

RETRY_SECONDS = 1
TRIES_FOR_A_WARNING = 30


class Consumer(consumer.Consumer):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        # Workers share no state through Celery, and mingling takes a second after each connection.
        options |= {"without_mingle": True, "without_gossip": True}
        super().__init__(*arguments, **options)

    def on_connection_error_after_connected(self, exc: Exception) -> None:
        """Lets go of a lost connection, even if it cannot be closed in good order.

        With a message unacknowledged, Kombu trips over what Celery has just cleared, and that would
        end the worker. The sweeper makes up for the message.
        """
        try:
            super().on_connection_error_after_connected(exc)
        except Exception as error:
            log.warning("The lost connection to the broker did not close: %s", type(error).__name__)

    def ensure_connected(self, conn: Connection) -> Connection:
        """Connects, however long that takes. Celery would wait up to 30 s between its tries."""
        tries = 0

        def warn(error: Exception, _seconds: float) -> None:
            nonlocal tries
            if tries % TRIES_FOR_A_WARNING == 0:
                log.warning("The broker cannot be reached: %s", error)
            tries += 1

        return conn.ensure_connection(
            warn, interval_start=RETRY_SECONDS, interval_step=0, callback=maybe_shutdown
        )
