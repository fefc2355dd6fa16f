import pytest

from agent_worker.lib.text import clean_text, end_of


@pytest.mark.parametrize(
    ("given", "cleaned"),
    [
        ("\ufeffa\r\nb\rc\n", "a\nb\nc\n"),
        ("a\ud83d b😀", "a\ufffd b😀"),
        (" a\u2028b\ufeff\t", " a\u2028b\ufeff\t"),
    ],
)
def test_only_line_ends_a_leading_bom_and_lone_surrogates_change(given, cleaned):
    assert clean_text(given) == cleaned


def test_the_end_of_an_output_shows_that_it_was_cut():
    assert end_of(b"one two\n", 7) == "one two"
    assert end_of("one twö\n".encode(), 5) == "…e twö"
