import pytest

from agent_worker.environment.definition import Definition, Service
from agent_worker.environment.file import PATH, BadFile, parse, read_file
from tests.support.git import commit

WHOLE = """\
setup_script = '''
make deps
make more'''
checks = ["make test", "make lint  # timeout: 1m"]
services = ["redis", { name = "postgresql", database = "shop" }]
runtimes = { python = "3.10", node = 22 }
variables = { DEBUG = true, NAME = "é" }
"""


@pytest.mark.parametrize("saved", [WHOLE, "\ufeff" + WHOLE.replace("\n", "\r\n")])
def test_it_is_read_however_it_was_saved(saved):
    assert parse(saved.encode()) == Definition(
        setup_script="make deps\nmake more",
        checks="make test\nmake lint  # timeout: 1m",
        services=[Service(name="redis"), Service(name="postgresql", database="shop")],
        runtimes={"python": "3.10", "node": "22"},
        variables={"DEBUG": "true", "NAME": "é"},
        sources=[PATH],
    )


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"checks = make", "not valid TOML: Invalid value (at line 1"),
        ("checks = ''".encode("utf-16"), "Save it as UTF-8"),
        (b"setup = 'make'", "'setup' is not a known key. Use setup_script,"),
        (b"agent_network = 'open'", "'agent_network' is not a known key"),
        (b"services = ['mongo']", "services.name: Input should be 'postgresql', 'mysql' or"),
        (b"services = [{ name = 'redis', prot = 1 }]", "'prot' is not a known key"),
        (b"services = [{ name = 'redis', port = 80 }]", "services.port"),
        (b"runtimes = { python = 3.10 }", "runtimes.python: Input should be a valid string"),
        (b"runtimes = { cobol = '' }", "cobol is not a runtime"),
        (b"runtimes = { node = 'soon' }", "soon is not a version of node"),
        (b"variables = { PATH = '/' }", "PATH is set by Treadle"),
        (b"checks = 'make # timeout: soon'", "checks: 'soon' is not a timeout"),
        (b'checks = "a\\u0000"', "NUL"),
    ],
)
def test_a_mistake_is_named(data, words):
    with pytest.raises(BadFile) as refusal:
        parse(data)
    assert str(refusal.value).startswith(f"{PATH} cannot be used. ")
    assert words in str(refusal.value)


def test_only_a_small_plain_file_is_read(origin):
    assert read_file(origin, "HEAD") is None
    commit(origin, {PATH: "#" * 50_001})
    with pytest.raises(BadFile, match="larger than 50,000 bytes"):
        read_file(origin, "HEAD")
    (origin / PATH).unlink()
    (origin / PATH).symlink_to("../greet.py")
    commit(origin, {})
    with pytest.raises(BadFile, match="a link"):
        read_file(origin, "HEAD")
