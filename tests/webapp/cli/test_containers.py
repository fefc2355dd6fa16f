import pytest

from agent_worker.scripted.replies import say, shell
from tests.support import engines, program

HOG = "python3 -c 'import time; x = b\"x\" * 400_000_000; time.sleep(50)'"


@pytest.fixture
def cli(install, podman):
    install.env |= {"DOCKER_HOST": podman, "TREADLE_SANDBOX_IMAGE": engines.IMAGE}
    return install


def test_a_task_runs_in_a_container_and_hears_of_a_limit(cli, model, origin, tmp_path):
    cli.use_model(model)
    cli.env |= {"TREADLE_SANDBOX": "container", "TREADLE_SANDBOX_MEMORY_MB": "200"}
    model.will([shell("ls /run/.containerenv && echo new > new.txt")], [shell(HOG)], [say("Done.")])
    result = cli.json("run", "--repo", str(origin), "--patch", "out.patch", "Do it")
    assert result["status"] == "completed", result
    assert "+new" in (tmp_path / "out.patch").read_text()
    assert "memory limit of 200 MB" in model.outputs()[-1]


def test_without_bubblewrap_an_engine_is_used_and_doctor_names_weak_limits(cli, tmp_path):
    (tmp_path / "bin").mkdir()
    for name in ("env", "git"):
        (tmp_path / "bin" / name).symlink_to(program(name))
    cli.env["PATH"] = str(tmp_path / "bin")
    done = cli.run("doctor")
    assert "ok    Sandbox: Podman" in done.stdout, done.stdout + done.stderr
    assert "Disk has no quota" in done.stdout
