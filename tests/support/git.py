import os
import subprocess

ENV = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{who}_NAME": "Test" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "test@example.test" for who in ("AUTHOR", "COMMITTER")},
}


def git(folder, *arguments, stdin=None):
    done = subprocess.run(
        ["git", "-c", "gc.autoDetach=false", *arguments],
        cwd=folder,
        env=ENV,
        input=stdin,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


def commit(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "A change")
    return git(folder, "rev-parse", "HEAD")


def make_repository(folder, files, branch="trunk"):
    folder.mkdir(parents=True)
    git(folder, "init", "-q", f"--initial-branch={branch}")
    if files:
        commit(folder, files)
    return folder


def applied(origin, patch, folder):
    """A new clone, after `git apply`."""
    git(origin, "clone", "-q", ".", str(folder))
    git(folder, "apply", stdin=patch)
    return folder
