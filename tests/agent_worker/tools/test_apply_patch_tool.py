import pytest

from agent_worker.scripted.replies import call, shell

PATCH = "*** Begin Patch\n*** Add File: sub/é.txt\n+new\n*** End Patch"


@pytest.mark.parametrize(
    "request_",
    [
        call("apply_patch", input=PATCH),
        call("shell", command=["apply_patch", PATCH]),
        shell(f"cd /workspace && applypatch <<'EOF'\n{PATCH}\nEOF"),
    ],
)
def test_a_patch_works_as_a_tool_and_as_a_command(use, request_):
    assert use(request_).output == "Applied:\nA sub/é.txt\n"
    assert use(shell("cat sub/é.txt")).output == "new\n"


def test_a_write_that_fails_takes_the_others_back(use):
    patch = PATCH.replace("*** End", "*** Add File: /usr/planted\n+x\n*** End")
    result = use(call("apply_patch", input=patch))
    assert result.outcome == "failed"
    assert "/usr/planted: Read-only file system" in result.output
    assert use(shell("ls")).output == ""
