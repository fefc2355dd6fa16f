"""What is drawn for a terminal's output, however it is cut into chunks."""

import re

import pytest

from agent_worker.lib.masking import Masker
from agent_worker.terminal.escapes import EscapeFilter, Report, for_replay
from agent_worker.terminal.lines import LONGEST_LINE, Lines
from agent_worker.terminal.mask import StreamMask

OWN, OUTSIDE = "postgres-4f9a1c77e2b05d63", "sk-proj-88aa0c1d2e3f4a5b6c7d"
KNOWN = Masker([("DB", OWN), ("model key", OUTSIDE), ("A_LONG_NAME", "shortish1")])


def drawn(*chunks):
    mask = StreamMask(KNOWN, Masker([("DB", OWN)]))
    return [mask.feed(chunk) for chunk in chunks]


def screen(chunks):
    lines = Lines(Masker(), 200)
    lines.feed("".join(chunks))
    return lines.text()


def test_a_secret_is_covered_at_its_own_width_wherever_it_is_cut():
    text = f"a {OWN} \x1b[1m{OUTSIDE[:9]}\x1b[0m{OUTSIDE[9:]} shortish1 z"
    covered = "a [secret: DB]************* [secret: model key]********* [secret]* z"
    for cut in range(len(text)):
        escapes = EscapeFilter("key")
        chunks = ["".join(escapes.feed(part.encode())) for part in (text[:cut], text[cut:])]
        assert screen(drawn(*chunks)) == covered
        assert OWN[:5] not in "".join(drawn(*chunks))


def test_each_key_is_echoed_at_once_and_a_near_miss_is_put_right():
    echoes = drawn(*"postgresql")
    assert echoes == [*"post****", "\b\b\b\bgresq", "l"]
    assert screen(drawn(*OWN)) == "[secret: DB]".ljust(len(OWN), "*")


def test_the_echo_does_not_tell_a_right_guess_at_a_secret_outside_the_sandbox():
    assert drawn(*OUTSIDE[:-1]) == [*OUTSIDE[:-1]]
    assert screen(drawn(*OUTSIDE)).startswith("[secret: model key]")


def test_a_covered_secret_is_never_drawn_again_in_the_clear():
    assert "4f9a" not in "".join(drawn(OWN, *"x" * 4 * KNOWN.longest))


@pytest.mark.parametrize(
    "sequence",
    [
        "\x1b]52;c;aGk=\x07",
        "\x1b]8;;https://example.com\x1b\\",
        "\x1bP$qm\x1b\\",
        "\x1b_Gf=100;AAAA\x1b\\",
        "\x1b[21t",
        "\x1b[5i",
        "\x9d\x05",
        "\x1b]wrong;prompt;0;\x07",
    ],
)
def test_only_sequences_that_draw_get_through(sequence):
    data = f"é{sequence}\x1b[1;31m🙂\x1b[2J".encode()
    for size in (1, 2, 5, 100):
        escapes = EscapeFilter("key")
        parts = [p for n in range(0, len(data), size) for p in escapes.feed(data[n : n + size])]
        assert "".join(parts) == "é\x1b[1;31m🙂\x1b[2J"


def test_dropping_a_sequence_does_not_join_its_neighbours_into_one():
    assert "\x1b" not in "".join(EscapeFilter("key").feed(b"\x1b\x1b]0;x\x07]52;c;aGk=\x07."))


def test_a_report_keeps_its_place_and_a_replay_asks_no_questions():
    parts = EscapeFilter("key").feed(b"a\x1b]key;prompt;0;\x07b")
    assert [(type(each), each) for each in parts] == [(str, "a"), (Report, "prompt;0;"), (str, "b")]
    assert for_replay("\x1b[6n\x1b[>c\x07\x1b[1ma") == "\x1b[1ma"


def test_no_cut_in_the_record_splits_a_secret():
    lines = Lines(KNOWN, 80)
    for chunk in re.findall(".{1,999}", OWN * (LONGEST_LINE // 8)):
        lines.feed(chunk)
    assert not re.search("post|4f9a|5d63", lines.text())


@pytest.mark.parametrize("change", ["\rdone", "\b\x1b[K", "\x1b[3D\x1b[P"])
def test_drawing_over_a_part_of_a_secret_does_not_put_the_rest_in_the_record(change):
    lines = Lines(KNOWN, 80)
    lines.feed(f"{OWN}{change}")
    assert "4f9a" not in lines.text()
