import pytest

from webapp.slack.markup import as_typed, is_aside, without_address

ISSUE = "https://forge.test/acme/api/issues/7"


@pytest.mark.parametrize(
    ("sent", "typed"),
    [
        ("if a &lt; b &amp;&amp; c &gt; d", "if a < b && c > d"),
        ("keep &amp;lt; and &lt;@U1&gt; &copy;", "keep &lt; and <@U1> &copy;"),
        ("fix <http://setup.py|setup.py>", "fix setup.py"),
        ("<mailto:git@forge.test|git@forge.test>:a/b.git", "git@forge.test:a/b.git"),
        ("<tel:5550100|555-0100>", "555-0100"),
        ("<https://a.test/?x=1&amp;y=2>", "https://a.test/?x=1&y=2"),
        (f"<{ISSUE}|{ISSUE}>", ISSUE),
        (f"<{ISSUE}|forge.test/acme/api/issues/7>", ISSUE),
        (f"<{ISSUE}|forge.test/acme/…/7>", ISSUE),
        (f"see <{ISSUE}|this &amp; that>", f"see this & that ({ISSUE})"),
        ("ask <@U1> in <#C1|dev> or <#C2|> <#C2>", "ask @ann in #dev or #ops #ops"),
        ("<!here> <!subteam^S1|@backend> <!date^1^{date}|1 May>", "@here @backend 1 May"),
        ("```a_b * c\n  `d```` :tada: é", "```a_b * c\n  `d```` :tada: é"),
    ],
)
def test_markup_becomes_what_was_typed(sent, typed):
    assert as_typed(sent, {"U1": "ann", "C2": "ops"}.get) == typed


def test_only_a_mention_that_addresses_treadle_is_removed():
    for sent in ("<@UB>\u00a0fix it", "Hey <@UB|treadle>, fix it", "<@UB>: fix it", "fix it <@UB>"):
        assert without_address(sent, "UB") == "fix it"
    assert without_address("make <@UB> quicker", "UB") == "make <@UB> quicker"


def test_an_aside_is_told_from_a_message_that_begins_with_the_word():
    assert all(map(is_aside, ("<@U1> look", "<!here> look", "Aside: lunch?", "(aside) lunch?")))
    assert not any(map(is_aside, ("Aside from that, add tests", "ask <@U1>")))
