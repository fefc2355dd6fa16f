import pytest
from kombu import Connection, Queue

from tests.support import servers
from webapp.celery import app
from webapp.workers.consumer import Consumer


@pytest.mark.filterwarnings("ignore::celery.exceptions.CPendingDeprecationWarning")
def test_a_worker_outlives_a_redis_that_goes_while_a_message_is_unacknowledged(caplog):
    consumer, queue, taken = Consumer.__new__(Consumer), Queue("wake-ups"), []
    with servers.redis_server() as redis:
        consumer.app, consumer.connection = app, (broker := Connection(redis.url))
        broker.Producer().publish("x", routing_key=queue.name, declare=[queue])
        broker.Consumer(queue, on_message=taken.append).consume()
        broker.drain_events(timeout=30)
        # A worker has a second channel, for its control messages.
        broker.Consumer(Queue("control"), broker.channel(), on_message=taken.append).consume()
        with pytest.raises(TimeoutError):  # Both are now waiting for the next one.
            broker.drain_events(timeout=0.01)
        redis.process.kill()
    consumer.on_connection_error_after_connected(ConnectionError())
    assert (len(taken), consumer.connection) == (1, None)
    assert "did not close: AttributeError" in caplog.text
