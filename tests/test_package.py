"""The wheel, installed apart from the checkout, on the dependencies that are here already."""

import re
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import httpx

from agent_worker.scripted.replies import say, shell
from tests.support import ROOT
from tests.support.install import first_admin_link


def python(*arguments, cwd=ROOT, program=sys.executable):
    done = subprocess.run([program, *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_the_wheel_runs_a_task_and_serves_its_pages(install, model, origin, tmp_path):
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    sources = [path for name in ("agent_worker", "webapp") for path in (ROOT / name).rglob("*")]
    needed = {str(p.relative_to(ROOT)) for p in sources if p.is_file() and p.suffix != ".pyc"}
    assets = [path for name in ("templates", "static") for path in (ROOT / name).rglob("*")]
    needed |= {f"webapp/{path.relative_to(ROOT)}" for path in assets if path.is_file()}
    assert needed <= set(zipfile.ZipFile(wheel).namelist())

    venv = tmp_path / "venv"
    python("-m", "venv", "--without-pip", venv)
    pip = ["-m", "pip", "--python", venv / "bin/python", "install", "--no-index", "--no-compile"]
    python(*pip, "--no-deps", wheel)
    # A folder that a .pth file names has its own .pth files ignored, and so the checkout too.
    (site,) = venv.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    where = "import webapp, agent_worker; print(webapp.__file__, agent_worker.__file__)"
    found = python("-c", where, cwd=tmp_path, program=venv / "bin/python")
    assert all(Path(each).is_relative_to(site) for each in found.split())

    treadle = venv / "bin/treadle"
    install.use_model(model)
    server = install.serving(install.start("up", "--port", "0", program=treadle))
    model.will([shell("echo 1 > a")], [say("Done.")])
    done = install.run("run", "--repo", str(origin), "--patch", "out", "Go", program=treadle)
    assert (done.returncode, done.stdout) == (0, "Done.\n"), done.stderr
    assert (tmp_path / "out").read_text().endswith("+1\n")

    with httpx.Client(base_url=server.url, trust_env=False) as browser:
        for page in (first_admin_link(server), "/api/v1/docs"):
            parts = re.findall(r'"(/static/[^"]+)"', browser.get(page).raise_for_status().text)
            assert parts
            kept = {browser.get(each).raise_for_status().headers["Cache-Control"] for each in parts}
            assert kept == {"max-age=3600, public"}
