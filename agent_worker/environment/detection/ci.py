"""Reads the jobs of CI files, and the setup that a repository has written for other tools."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, islice
from typing import Any, NamedTuple

from agent_worker.environment.detection.commands import (
    RUNS_SCRIPT,
    Command,
    followed,
    read_commands,
    within,
)
from agent_worker.environment.detection.tree import Tree
from agent_worker.environment.detection.values import items, strings, table, text, variables
from agent_worker.environment.detection.versions import version_in_file

MAX_WORKFLOWS = 30
MAX_JOBS = 100
MAX_SCRIPT = 32 * 1024
MAX_COMMANDS = 100
MAX_CALLS = 5
MAX_CONTAINERS = 20
_RUNS_TESTS = re.compile(
    r"\b(py|unit|next)?tests?\b|\b(tox|nox|rspec|rake|jest|vitest|verify)\b"
    r"|\bgradlew? (clean )?(build|check)\b"
)
_RELEASES = re.compile(r"(?i)publish|deploy|release|upload")
_STATIC = re.compile(r"(?i)lint(?!.*test)|\b(docs?|mypy|typing|format|style)\b(?!.*test)")
_SPECIAL = re.compile(
    r"(?i)e2e|end.to.end|integration|browser|smoke|nightly|bench|fuzz|doc|typ|slow"
    r"|downstream|minim|lowest|oldest|msrv|miri|wasm|pypy"
)
_SETUP_ACTION = re.compile(r"[\w-]+/setup-(python|node|go|java|ruby)@")
_FEATURE = re.compile(r"/(python|node|go|java|ruby|rust)(:\d+)?$")
_IMAGE = re.compile(r"(?:^|/)(python|node|golang|ruby|rust):(\d+(?:\.\d+)*)(?![\d.]|-\d)")
_DEV_IMAGE = re.compile(r"devcontainers/(?:\w+-)?(python|node|go|java|ruby):(?:\d-)?(\d[\d.]+)")


class Step(NamedTuple):
    folder: str
    script: str
    variables: dict[str, str]


class Container(NamedTuple):
    """A service as CI or Compose describes it."""

    hosts: list[str]
    image: str
    variables: dict[str, str]
    ports: list[str]


@dataclass(eq=False)
class Job:
    path: str
    name: str
    steps: list[Step] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    containers: list[Container] = field(default_factory=list)
    runtimes: dict[str, str] = field(default_factory=dict)
    commands: list[Command] = field(default_factory=list)


def runs_tests(command: Command) -> bool:
    return "install" not in command.words and bool(_RUNS_TESTS.search(" ".join(command.words[:4])))


def test_jobs(tree: Tree) -> list[Job]:
    """Lists the jobs that run tests on Linux, with the ordinary ones before the special ones."""
    before = set(tree.sources)
    paths = [path for path in _workflows(tree) if "copilot-setup-steps" not in path]
    found = [job for path in paths[:MAX_WORKFLOWS] for job in _workflow_jobs(tree, path)]
    found += _gitlab_jobs(tree)
    found = [job for job in found if len(job.name) < 200 and not _is_for_other_work(job)]
    found.sort(key=lambda job: "test" not in job.path + job.name)
    jobs = [_with_commands(tree, job) for job in found[:MAX_JOBS]]
    tree.sources = before  # Only the jobs that are chosen count.
    return sorted(
        (job for job in jobs if any(map(runs_tests, job.commands))),
        key=lambda job: (
            bool(_RELEASES.search(job.path)),
            bool(_SPECIAL.search(f"{job.path} {job.name}")),
            "test" not in job.name,
            len(job.name),
        ),
    )


def _is_for_other_work(job: Job) -> bool:
    others = _RELEASES.search(job.name) or _STATIC.search(f"{job.path} {job.name}")
    return bool(others) and "test" not in job.name


def setup_jobs(tree: Tree) -> list[Job]:
    """Returns the setup that was written for Copilot, or else for a dev container."""
    paths = [path for path in _workflows(tree) if "copilot-setup-steps" in path]
    found = [job for path in paths for job in _workflow_jobs(tree, path)]
    jobs = [job for job in found if job.name == "copilot-setup-steps"] or _dev_container(tree)
    return [_with_commands(tree, job) for job in jobs[:1]]


def _with_commands(tree: Tree, job: Job) -> Job:
    sizes = accumulate(len(step.script) for step in job.steps)
    job.steps = [step for step, size in zip(job.steps, sizes, strict=True) if size <= MAX_SCRIPT]
    plain = (each for step in job.steps for each in read_commands(step.script, step.folder))
    calls = 0
    for command in islice(plain, MAX_COMMANDS):
        calls += command.starts(f"make|{RUNS_SCRIPT}")
        job.commands += islice(followed(tree, command), MAX_COMMANDS if calls <= MAX_CALLS else 1)
    del job.containers[MAX_CONTAINERS:]
    return job


def _workflows(tree: Tree) -> list[str]:
    folders = (".github/workflows", ".gitea/workflows", ".forgejo/workflows")
    paths = [f"{folder}/{name}" for folder in folders for name in tree.below(folder)]
    return [path for path in paths if path.endswith((".yml", ".yaml"))]


def _workflow_jobs(tree: Tree, path: str) -> Iterator[Job]:
    workflow = tree.yaml(path)
    for name, data in islice(table(workflow, "jobs").items(), MAX_JOBS):
        if re.search("(?i)windows|macos", text(data, "runs-on")):
            continue
        job = Job(path, name, variables=variables(workflow, "env") | variables(data, "env"))
        default = ("defaults", "run", "working-directory")
        for step in items(data, "steps"):
            _add_step(tree, job, step, text(data, *default) or text(workflow, *default))
        for host, service in table(data, "services").items():
            image, ports = text(service, "image") or text(service), strings(service, "ports")
            job.containers.append(Container([host], image, variables(service, "env"), ports))
        yield job


def _add_step(tree: Tree, job: Job, step: object, folder: str) -> None:
    action, script = text(step, "uses"), text(step, "run")
    if found := _SETUP_ACTION.match(action):
        language, path = found[1], within("", text(step, "with", f"{found[1]}-version-file"))
        in_file = version_in_file(tree, path, language) if path.endswith(("-version", "rc")) else ""
        job.runtimes[language] = text(step, "with", f"{language}-version") or in_file
    elif found := re.search(r"(?i)(redis|postgres|mysql|mariadb|mongo)", action):
        job.containers.append(Container([], found[1].lower(), {}, []))
    elsewhere = re.search(r"(?i)(==|With\(.{0,40},) *.(windows|macos)", text(step, "if"))
    if script and not elsewhere and text(step, "shell").partition(" ")[0] in ("", "bash", "sh"):
        folder = within("", text(step, "working-directory") or folder)
        job.steps.append(Step(folder, script, variables(step, "env")))


def _gitlab_jobs(tree: Tree) -> Iterator[Job]:
    path = ".gitlab-ci.yml"
    pipeline = tree.yaml(path)
    names = [name for name in pipeline if not name.startswith(".")]
    for name in names[:MAX_JOBS]:
        data = pipeline | table(pipeline, "default") | _extended(pipeline, name)
        if "script" not in data or "environment" in data:
            continue
        job = Job(path, name, runtimes=_image_runtime(text(data, "image")))
        job.variables = variables(pipeline, "variables") | variables(data, "variables")
        lines = [*items(data, "before_script"), *items(data, "script")]
        job.steps = [Step("", "\n".join(line for each in lines for line in strings(each)), {})]
        for service in items(data, "services")[:MAX_CONTAINERS]:
            image = text(service) or text(service, "name")
            hosts = [image.partition(":")[0].replace("/", "-"), text(service, "alias")]
            given = job.variables | variables(service, "variables")
            job.containers.append(Container(list(filter(None, hosts)), image, given, []))
        yield job


def _extended(pipeline: dict[str, Any], name: str, depth: int = 3) -> dict[str, Any]:
    parents = strings(pipeline, name, "extends")[:4] if depth else []
    merged: dict[str, Any] = {}
    for each in [*(_extended(pipeline, p, depth - 1) for p in parents), table(pipeline, name)]:
        merged |= each | {"variables": table(merged, "variables") | table(each, "variables")}
    return merged


def _image_runtime(image: str) -> dict[str, str]:
    found = _DEV_IMAGE.search(image) if "devcontainers/" in image else _IMAGE.search(image)
    return {found[1].replace("golang", "go"): found[2]} if found else {}


def _dev_container(tree: Tree) -> list[Job]:
    paths = tree.named(".devcontainer.json", "devcontainer.json")
    path = next((each for each in paths if each.startswith(".devcontainer")), "")
    if not (data := tree.jsonc(path) if path else {}):
        return []
    job = Job(path, "", runtimes=_image_runtime(text(data, "image")))
    job.variables = variables(data, "containerEnv") | variables(data, "remoteEnv")
    for feature, options in table(data, "features").items():
        if found := _FEATURE.search(feature):
            job.runtimes[found[1]] = text(options, "version")
    for hook in ("onCreateCommand", "updateContentCommand", "postCreateCommand"):
        for command in table(data, hook).values() or [data.get(hook)]:
            if script := text(command) or shlex.join(strings(command)):
                job.steps.append(Step("", script, {}))
    return [job]
