from concurrent.futures import ThreadPoolExecutor

import pytest
from kombu import Connection

from webapp.lib.memory_broker import Transport


def test_a_waiting_consumer_gets_a_message_and_an_idle_one_times_out():
    with (
        Connection(transport=Transport) as reading,
        Connection(transport=Transport) as writing,
        reading.SimpleQueue("test") as incoming,
        ThreadPoolExecutor(1) as other,
    ):
        with pytest.raises(incoming.Empty):
            incoming.get(timeout=0.01)
        waiting = other.submit(incoming.get, timeout=120)
        writing.SimpleQueue("test").put("wake up")
        assert waiting.result(60).payload == "wake up"
