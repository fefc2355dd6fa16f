from hypothesis import given
from hypothesis import strategies as st

from agent_worker.events import Live
from webapp import sealing
from webapp.threads.live import text
from webapp.threads.live.text import Receiver, Sender, Text

KEY = sealing.unwrap(sealing.new_wrapped_key())
PARTS = st.lists(st.builds(Live, st.sampled_from(["thought", "output"]), st.text("ab", max_size=3)))


def send(sender, *parts):
    return sender.messages({"topic": Text(KEY, 1, parts)})


@given(st.lists(st.tuples(PARTS, st.booleans())))
def test_a_receiver_has_the_senders_text_or_knows_that_it_lacks_it(steps):
    sender, receiver = Sender(), Receiver(KEY)
    sender.hear("web", ["topic"], [])
    for parts, is_lost in steps:
        message = send(sender, *parts)["web"]["topic"]
        if not is_lost:
            if not receiver.take(message):
                sender.hear("web", ["topic"], ["topic"])
                assert receiver.take(send(sender, *parts)["web"]["topic"])
            assert receiver.parts == parts


def test_only_what_is_new_is_sent_and_only_while_it_is_watched(monkeypatch):
    sender, long = Sender(), "word " * 1000
    sender.hear("web", ["topic"], [])
    sender.hear("other", ["another topic"], [])
    assert len(send(sender, Live("thought", long))["web"]["topic"]) > len(long)
    ((channel, news),) = send(sender, Live("thought", f"{long}more")).items()
    assert (channel, len(news["topic"]) < 200) == ("web", True)

    monkeypatch.setattr(text, "FORGET_SECONDS", 0)
    sender.hear("web", ["topic"], [])
    assert not send(sender, Live("thought", long))
