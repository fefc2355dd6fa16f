import base64
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_worker.lib.masking import Masker
from agent_worker.model.endpoint import Endpoint

SECRET = "sk-live-0123456789"
masker = Masker([("key", SECRET), ("longer", SECRET + "-more")])


def test_a_secret_becomes_its_name_and_the_longest_wins():
    assert masker.mask(f"{SECRET} {SECRET}-more") == "[secret: key] [secret: longer]"


def test_a_stand_in_key_is_left_alone():
    assert (
        Masker(Endpoint("", "not-needed").secrets()).mask("this is not-needed")
        == "this is not-needed"
    )


@given(st.integers(0, len(SECRET)), st.text("ab \n"))
def test_no_part_of_a_secret_shows_while_it_arrives(length, before):
    assert masker.mask_unfinished(before + SECRET[:length]) in (before, before + "[secret: key]")


@given(st.integers(3, len(SECRET) - 2))
def test_what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one(known):
    right, wrong = SECRET[: known + 1], f"{SECRET[:known]}!"
    assert masker.mask_unfinished(right) == masker.mask_unfinished(wrong) == ""
    assert masker.mask_unfinished(f"{wrong} and on") == f"{wrong} and on"


@given(st.text("abc:", max_size=8), st.text("xyz", max_size=4))
def test_a_secret_is_known_in_base64_wherever_it_begins(before, after):
    assert masker.secret_in(base64.b64encode((before + SECRET + after).encode())) == "key"


def test_a_secret_is_known_in_a_url():
    assert Masker([("t", "abc/def+ghi")]).mask("abc%2fdef%2bghi") == "[secret: t]"


@given(st.lists(st.sampled_from([SECRET, SECRET[:7], "sk-", " ", "s"])), st.integers(1, 30))
def test_text_is_masked_the_same_however_it_is_cut(parts, size):
    one, text, shown, held = Masker([("key", SECRET)]), "".join(parts), "", ""
    for start in range(0, len(text), size):
        safe, held = one.split_unfinished(held + text[start : start + size])
        shown += safe
    assert shown + held == text.replace(SECRET, "[secret: key]")


@given(st.text(min_size=8), st.text())
def test_any_secret_is_taken_literally(secret, context):
    assert "[secret: key]" in Masker([("key", secret)]).mask(context + secret + context)


@pytest.mark.parametrize(
    "value", ['QQ$1`QQ"\\QQ', "QQ it's (QQ), é QQ!", "QQ=1\nQQ '$2'\n\tQQ\n", "#QQ~#=QQ%&QQ"]
)
def test_a_secret_is_masked_however_a_shell_quotes_it(value):
    script = """export -p; set; env; printf '%q\\n' "$K"; echo $K; sh -c 'export -p'
        python3 -c 'import os, json; print(os.environ, json.dumps(os.environ["K"]))'
        set -x; : "$K" """
    printed = subprocess.check_output(
        ["bash", "-c", script],
        env={"K": value, "LANG": "C.UTF-8"},
        stderr=subprocess.STDOUT,
        stdin=subprocess.DEVNULL,
        text=True,
    )
    masked = Masker([("K", value)]).mask(printed)
    assert "QQ" not in masked
    assert masked.count("[secret: K]") == 9


def test_short_lines_of_a_secret_are_masked_unless_any_file_could_have_them():
    common = ["[default]", "apiVersion: v1", "clusters:"]
    telling = ["pass=hunter2", "bob:abc123", "4821-9917", "Zm9vYmFyMQ==", "host = db.internal"]
    one = Masker([("K", "\n".join(common + telling))])
    assert [one.mask(line) for line in common] == common
    assert {one.mask(f"> {line}") for line in telling} == {"> [secret: K]"}
    assert one.secret_in(b"host = db.internal") is None
