"""The host's end of the channel, against a guest that sends anything."""

import socket
from contextlib import contextmanager, suppress

from hypothesis import given
from hypothesis import strategies as st

from agent_worker.sandbox.channel import Channel
from agent_worker.sandbox.guest import supervisor as wire
from agent_worker.sandbox.protocol import Command, SandboxLost
from tests.support import eventually

KEEP = 64
frames = st.tuples(
    st.sampled_from([bytes([kind]) for kind in b"YHHHTTSLXCDAFP?"]),
    st.sampled_from([0, 1, 1, 1, 2, wire.FIRST_GUEST_NUMBER]),
    st.binary(max_size=KEEP) | st.integers(-5, 5).map(wire.NUMBER.pack),
)


def packed(kind, number, payload):
    return wire.HEADER.pack(kind, number, len(payload)) + payload


@contextmanager
def job_that_hears(data, size):
    ours, guest = socket.socketpair()
    with guest:
        channel = Channel(ours, lambda tunnel: None).open()
        job = channel.start(Command(["true"], 60, keep=KEEP))
        with suppress(OSError):  # The host hangs up at the first fault.
            for start in range(0, len(data), size):
                guest.sendall(data[start : start + size])
            guest.shutdown(socket.SHUT_WR)
        yield channel, job


@given(st.binary(max_size=KEEP), st.integers(0, 255), st.integers(1, 40))
def test_a_result_is_the_same_however_its_frames_are_cut(output, code, size):
    data = packed(wire.HEAD, 1, output) + packed(wire.EXIT, 1, wire.NUMBER.pack(code))
    with job_that_hears(data, size) as (_, job):
        result = job.run(None, None)
    assert (result.head, result.exit_code) == (output, code)


@given(st.lists(frames, max_size=8), st.binary(max_size=12))
def test_any_frames_end_in_a_bounded_result_or_a_lost_sandbox(sent, noise):
    with job_that_hears(b"".join(packed(*each) for each in sent) + noise, 50) as (channel, job):
        with suppress(SandboxLost):
            result = job.run(None, None)
            assert max(len(result.head), len(result.tail)) <= KEEP
        assert channel.broken or eventually(lambda: channel.broken)


def test_a_frame_that_is_too_large_is_refused_by_its_header():
    with job_that_hears(wire.HEADER.pack(wire.HEAD, 1, wire.CHUNK + 1), 50) as (channel, _):
        assert eventually(lambda: channel.broken) == "it sent something unexpected"
