import subprocess

import pytest

from agent_worker.environment import scripts
from agent_worker.lib.stop import Stop
from agent_worker.sandbox.protocol import GUEST_BIN
from tests.support.agent import bash


def run(script, folder):
    done = subprocess.run(["bash", "-ec", script], cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    "script",
    [
        "cat missing.sh | bash",
        "cat missing.sh | sh -s -- -y",
        "cat missing.sh | A=/b env C=d /bin/bash -e - > log",
        "cat missing.sh | bash 2>&1 | tee log",
        "cat missing.py | python3 -",
        "install() { cat missing.sh | bash; }\ninstall",
        "(cd . && cat missing.sh |\n  bash)",
        "set -o pipefail; echo : | bash; false | cat",
        'bash -c "$(cat missing.sh)"',
        'A=b /bin/sh -c "$(cat missing.sh)" "" --unattended',
        'eval "$(cat missing.sh)"',
        "eval `cat missing.sh`",
        'eval "$(echo : && false)"',
        'python3 -c "$(cat missing.py)"',
        "source <(cat missing.sh)",
        'curl() { return 1; }; sh -c "$( curl -f url | tr -d x )"',
        "trap : ERR; source <(cat missing.sh)",
        ". <(cat missing.sh)",
        "bash <(cat missing.sh) -y",
        "bash < <(cat missing.sh)",
        'bash <<< "$(cat missing.sh)"',
        'install() { eval "$(cat missing.sh)"; }; (install)',
        'eval "$(cat missing.sh)" | cat; eval "$(cat missing.sh)"',
    ],
)
def test_a_failed_command_that_feeds_an_interpreter_ends_the_script(script, tmp_path):
    assert run(scripts.guarded(f"{script}\necho went on"), tmp_path)[:2] == (1, "")


@pytest.mark.parametrize(
    "script",
    [
        "yes | head -1",
        "echo 'read a; echo $a' > install.sh; yes | bash install.sh; yes | sh -ec 'read a'",
        "yes | python3 -c 'input()'",
        "echo 'echo installed' | bash; grep absent /dev/null | wc -l",
        "if yes | grep -q y; then echo found; fi",
        "cat missing.sh | bash || true",
        "true | bash",
        'eval "$(echo A=1)"; source <(echo B=2); bash -c "$(echo echo $A $B)"; echo "$(false)"',
        'eval "$(cat missing.sh)" || true; eval "$(cat missing.sh || true)"; echo went on',
        'eval "$(echo : $(false))"; bash -c "echo $(false)"; (false) || echo $?',
        """sh -c "$(echo 'echo "$1"')" - "$(grep absent /dev/null)" """,
        'set -x; eval "$(echo :)"',
        "source <(grep absent /dev/null); x=$(grep absent /dev/null || true); echo went on",
        """echo 'f() { eval "$(false)"; }; f' >lib.sh; . ./lib.sh; f; echo went on""",
        """trap 'echo trapped' ERR; eval "$(false; echo echo 1)"; (false; :) || :; false""",
        """trap 'echo trapped' ERR; f() { sh -c "$(echo :)"; :; }; f; false""",
        "#!/bin/bash\nset -u; mkdir -p a && cd $_; basename $PWD; echo /de[v] $#",
        "[[ ab =~ (b) ]]; echo ${BASH_REMATCH[1]}; false | true; echo ${PIPESTATUS[@]}",
        "set -x; false || echo $?",
        "trap 'echo $?' EXIT; exit 3",
        "true\nno-such-program",
        "false && true",
    ],
)
def test_any_other_script_runs_as_in_plain_bash(script, tmp_path):
    assert run(scripts.guarded(script), tmp_path) == run(script, tmp_path)


@pytest.mark.parametrize(
    ("script", "added"),
    [
        ("export PATH=/a:$PATH", ["/a"]),
        ("trap 'echo bye' EXIT; PATH=/a:$PATH", ["/a"]),
        ("PATH=/a:$PATH; exec true", ["/a"]),
        ("PATH=bin::/a", ["/workspace/bin", "/a"]),
        ("PATH=/key/user:password/bin:/a:$PATH", ["/a"]),
        ("echo '[[ $- = *i* ]] || return; echo hello; PATH=/b:$PATH' >> ~/.bashrc", ["/b"]),
        ("echo 'PATH=/b:$PATH' >> ~/.profile; PATH=/a:$PATH", ["/b", "/a"]),
        ("echo exit >> ~/.bashrc; PATH=/a:$PATH", ["/a"]),
        ("(PATH=/a:$PATH; true); PATH=/b:$PATH true", []),
    ],
)
def test_the_folders_that_a_setup_adds_come_before_the_usual_ones(script, added, sandbox):
    usual = bash(sandbox, 'printf %s "$PATH"').split(":")
    bash(sandbox, scripts.recording_path(script))
    expected = ":".join([GUEST_BIN, *added, *usual[1:]]) if added else ""
    assert scripts.recorded_path(sandbox, ["user:password"], Stop()) == expected
