import hashlib

import pytest

from agent_worker.sandbox.addresses import (
    clean_host,
    clean_private_rule,
    is_listed,
    is_public,
    may_reach,
)
from agent_worker.sandbox.bubblewrap import Bubblewrap
from agent_worker.sandbox.egress import Egress
from agent_worker.sandbox.layout import Layout
from agent_worker.sandbox.protocol import Command, Rights
from tests.support.servers import echo_server


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "10.0.0.1",
        "192.168.1.1",
        "169.254.0.1",
        "100.64.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "::1",
        "fe80::1",
        "fd00::1",
        "::ffff:127.0.0.1",
        "64:ff9b::a00:1",
        "2002:a00:1::",
    ],
)
def test_an_address_that_is_not_public_is_known(address):
    assert not is_public(address)


def test_a_public_address_is_known():
    assert all(map(is_public, ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34"]))


def test_a_listed_range_opens_its_addresses_and_no_others():
    rules = [clean_private_rule(each) for each in ("10.1.2.3/16", "192.168.0.0/24:22")]
    assert may_reach("a.test", 443, ["10.1.9.9", "93.184.216.34"], rules)
    assert may_reach("a.test", 22, ["192.168.0.7"], rules)
    assert not may_reach("a.test", 22, ["10.1.9.9"], rules)
    for outside in ("10.2.0.1", "192.168.0.7", "fd00::1"):
        assert not may_reach("a.test", 443, ["10.1.9.9", outside], rules)


def test_a_listed_address_opens_the_names_that_resolve_to_it():
    rules = [clean_private_rule(each) for each in ("10.1.2.3", "10.1.2.4:22", "999.1.1.1")]
    assert may_reach("a.test", 443, ["10.1.2.3"], rules)
    assert may_reach("a.test", 22, ["10.1.2.4"], rules)
    assert not may_reach("a.test", 22, ["10.1.2.3"], rules)
    assert not may_reach("a.test", 443, ["10.1.2.3", "10.1.2.4"], rules)


@pytest.mark.parametrize("text", ["10.0.0.0/40", "10.0/8", "10.0.0.1-10.0.0.9", "a.test:ssh"])
def test_a_private_rule_that_could_match_nothing_is_refused(text):
    with pytest.raises(ValueError, match=text):
        clean_private_rule(text)


def test_a_rule_names_a_host_or_its_subdomains_and_the_web_ports():
    rules = [clean_host("HTTPS://A.test/path"), clean_host("*.b.test"), "c.test:8443"]
    assert all(
        is_listed(*each, rules) for each in [("a.test", 443), ("x.b.test", 80), ("c.test", 8443)]
    )
    others = [("a.test", 22), ("xa.test", 443), ("xb.test", 443), ("c.test", 443)]
    assert not any(is_listed(*each, rules) for each in others)
    with pytest.raises(ValueError, match="not a host name"):
        clean_host("*")


@pytest.fixture
def host():
    with echo_server() as address:
        yield address


def fetch(box, host, options=""):
    script = f"no_proxy= NO_PROXY= curl -sS {options} http://{host}/"
    return box.run(Command(["bash", "-c", script], 60)).head.decode()


def test_only_an_allowed_host_is_reached_and_a_private_one_only_if_listed(tmp_path, host):
    with Bubblewrap(Layout(tmp_path), Egress([host])) as box:
        assert "not allowed" in fetch(box, host)
        box.set_rights(Rights(hosts=frozenset([host])))
        assert fetch(box, host) == fetch(box, host, "--proxytunnel") == "reached"
        box.set_rights(Rights())
        assert "403" in fetch(box, host, "--proxytunnel")
    with Bubblewrap(Layout(tmp_path)) as box:
        box.set_rights(Rights(hosts=frozenset([host])))
        assert "private address" in fetch(box, host)


def test_much_data_passes_whole_in_both_directions(tmp_path, host):
    with Bubblewrap(Layout(tmp_path), Egress([host])) as box:
        box.set_rights(Rights(hosts=frozenset([host])))
        box.run(Command(["sh", "-c", "seq 2000000 > sent"], 60))
        fetch(box, host, "-H Expect: --data-binary @sent -o back")
    sent, back = ((tmp_path / "work" / name).read_bytes() for name in ("sent", "back"))
    assert hashlib.sha256(back).digest() == hashlib.sha256(sent).digest()
