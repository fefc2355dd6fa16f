"""Joins a repository's projects, jobs and services into one definition."""

from dataclasses import replace
from posixpath import basename

from agent_worker.environment.definition import Definition
from agent_worker.environment.detection import ci, job_steps, languages, node, python
from agent_worker.environment.detection.commands import recipe
from agent_worker.environment.detection.files import Files
from agent_worker.environment.detection.project import (
    Jobs,
    Project,
    in_folder,
    is_inside,
    quote_path,
    unique,
)
from agent_worker.environment.detection.services import compose_containers, find_services
from agent_worker.environment.detection.tree import Tree
from agent_worker.environment.detection.versions import clean_version, pinned_version

MAX_PROJECTS = 10
MAX_SENTENCES = 20
MAX_SENTENCE = 300
_LANGUAGES = (
    python.projects,
    node.projects,
    languages.go,
    languages.rust,
    languages.java,
    languages.ruby,
)
_UNKNOWN_MANIFESTS = {
    "composer.json": "PHP",
    "mix.exs": "Elixir",
    "build.sbt": "Scala",
    "Package.swift": "Swift",
    "pubspec.yaml": "Dart",
    "deno.json": "Deno",
    "global.json": ".NET",
    "environment.yml": "Conda",
}


def detect(files: Files) -> Definition:
    tree = Tree(files)
    jobs = Jobs(ci.test_jobs(tree), ci.setup_jobs(tree))
    projects = _chosen(tree, [each for find in _LANGUAGES for each in find(tree, jobs)])
    checks = [in_folder(each.folder, check) for each in projects for check in each.checks]
    setup = _setups(projects)
    if steps := [line for job in jobs.setups for line in job_steps.setup_steps(tree, job)]:
        # A step may have installed a copy of a project, which the task's changes would not reach.
        linked = [replace(each, setup=each.link) for each in projects if each.checks]
        setup += steps + _setups(linked)
    checks = checks or _make_checks(tree)

    # A job may run the tests through a script of its own, and still say what they need.
    used = [*(jobs.used or jobs.tests[:1]), *jobs.setups]
    tree.sources.update(job.path for job in used)
    containers = [each for job in used for each in job.containers]
    containers = containers or compose_containers(tree, [each.folder for each in projects])
    packages = {name for each in projects for name in each.packages}
    services = find_services(tree, containers, packages)
    variables = job_steps.job_variables(tree, used, containers)
    for project in projects:
        variables |= project.variables
    runtimes = _runtimes(tree, projects, jobs.setups, used)
    job_steps.note_system_packages(tree, [job for job in used if job not in jobs.setups])
    _note_gaps(tree, checks)
    return Definition(
        setup_script="\n".join(setup),
        checks="\n".join(unique(checks)),
        variables=variables,
        services=services,
        runtimes=runtimes,
        sources=sorted(tree.sources),
        missing=[" ".join(x.split())[:MAX_SENTENCE] for x in unique(tree.missing)[:MAX_SENTENCES]],
    )


def _chosen(tree: Tree, found: list[Project]) -> list[Project]:
    """Leaves out a project with no tests inside another, and those past the limit."""
    kept = [
        each
        for each in found
        if each.checks
        or not any(x.language == each.language and is_inside(each.folder, x.folder) for x in found)
    ]
    ranked = sorted(kept, key=lambda each: (not each.checks, each.folder.count("/")))
    if left := [each.folder or "." for each in ranked[MAX_PROJECTS:]]:
        tree.missing.append(
            f"Only {MAX_PROJECTS} projects are set up. Left out: {', '.join(left)}."
        )
    return ranked[:MAX_PROJECTS]


def _setups(projects: list[Project]) -> list[str]:
    """Writes the projects' setup, which fails only if that leaves none of them to test."""
    needed = [each for each in projects if each.checks] or projects
    if len(needed) == 1:
        return [
            line
            for each in projects
            if each.setup
            for line in (_alone(each) if each in needed else [_among_others(each)])
        ]
    lines = [_among_others(each, counted=each in needed) for each in projects if each.setup]
    if needed and all(each.setup for each in needed):
        return ["installed=no", *lines, 'test "$installed" = yes']
    return lines


def _among_others(project: Project, *, counted: bool = False) -> str:
    what = f"The {project.language} setup in {project.folder or 'the root'}"
    then = "installed=yes" if counted else ""
    return job_steps.optional(project.folder, project.setup, what, then=then, undo=project.undo)


def _alone(project: Project) -> list[str]:
    # A subshell keeps the folder and the active virtual environment from the next project.
    lines = project.setup
    if project.folder:
        lines = [f"cd {quote_path(project.folder)}", *lines]
    is_plain = not project.folder and project.language != "python"
    return lines if is_plain else ["(", *(f"  {line}" for line in lines), ")"]


def _make_checks(tree: Tree) -> list[str]:
    targets = [name for name in ("test", "check") if recipe(tree, "", name) is not None]
    return [f"make {name}" for name in targets[:1]]


def _runtimes(
    tree: Tree, projects: list[Project], setups: list[ci.Job], used: list[ci.Job]
) -> dict[str, str]:
    """Takes a version file's word, then a written setup's, a manifest's, and lastly CI's."""
    runtimes: dict[str, str] = {}
    for project in projects:
        language = project.language
        written = [
            pinned_version(tree, project.folder, language),
            *(job.runtimes.get(language, "") for job in setups),
            project.version,
            *(job.runtimes.get(language, "") for job in used),
        ]
        version = next(filter(None, map(clean_version, written)), "")
        chosen = runtimes[language] = runtimes.get(language) or version
        if version[:1].isdigit() and version != chosen:
            where = project.folder or "The root"
            tree.missing.append(f"{where} asks for {language} {version}, and gets {chosen}.")
        runtimes |= {k: v for k, v in project.tools.items() if not runtimes.get(k)}
    return runtimes


def _note_gaps(tree: Tree, checks: list[str]) -> None:
    for path in tree.named(*_UNKNOWN_MANIFESTS):
        if path.count("/") < 2 and not path.startswith("."):
            language = _UNKNOWN_MANIFESTS[basename(path)]
            tree.missing.append(f"{path} is for {language}, which Treadle does not set up.")
    if not checks and tree.sources:
        tree.missing.append("No tests were found.")
