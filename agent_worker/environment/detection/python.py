"""Python projects. Whatever manages one, uv installs it into a virtual environment under ~."""

import re
import shlex
from collections.abc import Iterator
from posixpath import basename, relpath

from packaging.utils import canonicalize_name

from agent_worker.environment.detection.commands import Command, recipe, within
from agent_worker.environment.detection.files import side_folder
from agent_worker.environment.detection.project import (
    Jobs,
    Project,
    folders_with,
    in_folder,
    is_inside,
    quote_path,
    unique,
)
from agent_worker.environment.detection.python_needs import Needs
from agent_worker.environment.detection.tree import Tree
from agent_worker.environment.detection.values import pick, strings, table, text
from agent_worker.environment.detection.workspaces import members
from agent_worker.sandbox.protocol import HOME

MAX_MEMBERS = 20
_MANIFESTS = ("pyproject.toml", "setup.py", "Pipfile", "requirements.txt", "manage.py")
_LISTS = ("requirements-dev.txt", "requirements-test.txt", "dev-requirements.txt")
_PROGRAMS = r"py\.?test|python[\d.]*|pip3?|uvx?|poetry|pdm|pipenv|hatch|tox|nox|unittest"
_OWN_RUNNER = r"(python[\d.]* )?\S*(manage\.py test|run_?tests\.py)|(django|django-admin) test"
_TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
_OTHER_TEST_FILE = re.compile(r"((^|/)(tests?/[^_/]|tests)|^test)[^/]*\.py$")
# Reports that nobody reads here, and which would leave files behind.
_REPORT = re.compile(r"--(cov(-[\w-]+)?|junit-?xml|html)(=.*)?")
_PLUGINS = {
    "pytest-cov": r"--cov\b",
    "pytest-xdist": r"(^|\s)(-n ?(auto|logical|\d)|--numprocesses|--dist\b)",
    "pytest-timeout": r"\btimeout\b",
    "pytest-asyncio": r"asyncio[-_]mode",
    "pytest-django": r"(?i)DJANGO_SETTINGS_MODULE|--ds\b",
    "pytest-benchmark": r"--benchmark-",
}


def projects(tree: Tree, jobs: Jobs) -> Iterator[Project]:
    roots = _roots(tree)
    every = [*roots, *(member for inner in roots.values() for member in inner)]
    tests = {folder: _test_files(tree, folder, every) for folder in every}
    waiting = sorted(roots, key=lambda root: not any(tests[x] for x in [root, *roots[root]]))
    is_first = True
    while waiting:
        folder = waiting.pop(0)
        needs, checks = _read(tree, jobs, folder, tests)
        packages, setup, link = needs.packages(), [], _install_project(needs)
        # A package further in that this one depends on is used in place of the registry's.
        parts = [x for x in waiting if is_inside(x, folder) and _name(tree, x) in packages]
        waiting = [each for each in waiting if each not in parts]
        for member in [*parts, *roots[folder][:MAX_MEMBERS]]:
            inner, theirs = _read(tree, jobs, member, tests)
            (place,) = _inner(folder, [member])
            packages |= inner.packages()
            checks += [in_folder(place, check) for check in theirs]
            if member in parts:
                setup += [f"({in_folder(place, x)})" for x in _install(inner, is_workspace=False)]
                link += [f"({in_folder(place, x)})" for x in _install_project(inner)]
            else:
                needs.add(inner)
        if left := roots[folder][MAX_MEMBERS:]:
            tree.missing.append(f"The tests of {left[0]} and later workspace members are not run.")
        # Only the first is on the PATH. The others may need other versions of the same packages.
        venv = quote_path(".venv" if is_first else f".venvs/{folder.replace('/', '-') or 'root'}")
        activate = f". ~/{venv}/bin/activate"
        create = f"uv venv --seed --allow-existing --python python3 ~/{venv}"
        setup = [create, activate, *setup, *_install(needs, is_workspace=bool(roots[folder]))]
        yield Project(
            "python",
            folder,
            setup + link,
            checks if is_first else [f"{activate} && {check}" for check in checks],
            _version(needs),
            {"uv": ""} | ({"poetry": ""} if any("poetry install" in x for x in setup) else {}),
            packages,
            needs.variables | _manager_variables(needs) if is_first and not waiting else {},
            [activate, *link] if link else [],
            f"rm -rf ~/{venv} && {create}",
        )
        is_first = False


def _roots(tree: Tree) -> dict[str, list[str]]:
    """Returns each project's folder, with the members of its workspace."""
    found = [each for each in folders_with(tree, *_MANIFESTS, *_LISTS) if _has_python(tree, each)]
    if not found and any(_TEST_FILE.search(x) and not side_folder(x) for x in tree.below("")):
        found = [""]
    roots: dict[str, list[str]] = {}
    for folder in found:
        is_member = any(folder in inner for inner in roots.values())
        # A manage.py or a requirements file further in belongs to the project around it.
        is_nested = any(is_inside(folder, root) for root in roots)
        if not is_member and (not is_nested or _is_package(tree, folder)):
            pyproject = tree.toml(within(folder, "pyproject.toml"))
            workspace = table(pyproject, "tool", "uv", "workspace")
            excluded = [f"!{each}" for each in strings(workspace, "exclude")]
            roots[folder] = members(folder, strings(workspace, "members") + excluded, found)
    return roots


def _name(tree: Tree, folder: str) -> str:
    return canonicalize_name(text(tree.toml(within(folder, "pyproject.toml")), "project", "name"))


def _read(
    tree: Tree, jobs: Jobs, folder: str, tests: dict[str, list[str]]
) -> tuple[Needs, list[str]]:
    needs, ci = Needs(tree, folder), jobs.commands(folder, _PROGRAMS)
    needs.collect([*ci, *jobs.setup_commands(folder)])
    checks = _checks(needs, ci, tests[folder], list(tests)) if tests[folder] else []
    # Otherwise the tests would load the extension as it was before the task changed it.
    rebuild = "uv pip install --offline --no-deps -e . && " if _has_extension(needs) else ""
    # Each sandbox starts with an empty database.
    migrate = [f"{x.shell(*x.words)} && " for x in ci if x.starts("alembic upgrade")]
    return needs, ["".join([rebuild, *migrate[:1], check]) for check in checks]


def _has_extension(needs: Needs) -> bool:
    backend = text(needs.pyproject, "build-system", "build-backend")
    declared = needs.setup_py.keys() & {"ext_modules", "rust_extensions", "cffi_modules"}
    listed = pick(needs.pyproject, "tool", "setuptools", "ext-modules")
    return bool(declared or listed or re.match("maturin|scikit_build|mesonpy", backend))


def _has_python(tree: Tree, folder: str) -> bool:
    packaged = tree.uses(folder, "pyproject.toml", "Pipfile", "requirements.txt")
    return bool(packaged) or any(name.endswith(".py") for name in tree.below(folder))


def _is_package(tree: Tree, folder: str) -> bool:
    inside_one = within(folder, "__init__.py") in tree
    return not inside_one and bool(tree.uses(folder, "pyproject.toml", "setup.py", "Pipfile"))


def _inner(folder: str, folders: list[str]) -> list[str]:
    return [relpath(f"/{each}", f"/{folder}") for each in folders if is_inside(each, folder)]


def _test_files(tree: Tree, folder: str, folders: list[str]) -> list[str]:
    others = tuple(f"{each}/" for each in _inner(folder, folders))
    own = [name for name in tree.below(folder) if name.endswith(".py") and "test" in name]
    own = [name for name in own if not name.startswith(others) and not side_folder(name)]
    usual = [name for name in own if _TEST_FILE.search(name)]
    return usual or [x for x in own if _OTHER_TEST_FILE.search(x) and basename(x) != "conftest.py"]


def _version(needs: Needs) -> str:
    return (
        text(needs.pyproject, "project", "requires-python")
        or text(needs.poetry, "dependencies", "python")
        or text(needs.setup_cfg, "options", "python_requires")
        or text(needs.setup_py, "python_requires")
        or text(needs.tree.toml(needs.path("Pipfile")), "requires", "python_version")
    )


def _manager(needs: Needs) -> str:
    if needs.tree.uses(needs.folder, "uv.lock"):
        return "uv"
    declares = needs.poetry.keys() & {"dependencies", "group", "dev-dependencies"}
    if needs.tree.uses(needs.folder, "poetry.lock") or declares:
        return "poetry"
    return "pipenv" if needs.tree.uses(needs.folder, "Pipfile.lock", "Pipfile") else "pip"


def _manager_variables(needs: Needs) -> dict[str, str]:
    """Makes the agent's `uv run` or `poetry run` use what is installed, with no network."""
    if (manager := _manager(needs)) == "uv":
        return {"UV_PROJECT_ENVIRONMENT": f"{HOME}/.venv", "UV_NO_SYNC": "1"}
    return {} if manager == "pip" else {"VIRTUAL_ENV": f"{HOME}/.venv"}


def _install(needs: Needs, *, is_workspace: bool) -> list[str]:
    manager, extras = _manager(needs), unique(needs.extras)
    known = [f"--extra {x}" for x in extras if x in needs.all_extras or x in needs.member_extras]
    groups = [f"--group {name}" for name in unique(needs.groups)]
    lines = []
    if manager == "uv" or is_workspace:
        options = ["--frozen"] if manager == "uv" else []
        if is_workspace:
            options.append("--all-packages")
        lines = [" ".join(["uv sync --active --inexact", *options, *known, *groups])]
    elif manager == "poetry":
        options = [each.replace("--extra", "--extras") for each in known]
        optional = [k for k, v in table(needs.poetry, "group").items() if pick(v, "optional")]
        options += [f"--with {name}" for name in ("test", "tests", "dev") if name in optional]
        lines = [" ".join(["poetry install --no-root", *options])]
    elif manager == "pipenv":
        how = "sync" if needs.path("Pipfile.lock") in needs.tree else "install --skip-lock"
        # A Pipfile names its own index, so pip's setting does not reach it.
        mirror = '${PIP_INDEX_URL:+--pypi-mirror "$PIP_INDEX_URL"}'
        lines = ["uv tool install pipenv", f"pipenv {how} --dev {mirror}"]
    # Beside a lock file, a list is usually an export of it.
    by_pip = not lines
    lists = unique(needs.lists) if by_pip else []
    lines += [f"uv pip install -r {quote_path(name)}" for name in lists]
    if loose := [*(groups if by_pip else []), *map(shlex.quote, unique(needs.requirements))]:
        lines.append(" ".join(["uv pip install", *loose]))
    return lines


def _install_project(needs: Needs) -> list[str]:
    """Returns the commands that install the checkout itself, which must come last.

    A tool for tests can depend on the project, and so bring in the registry's copy. The tests would
    then pass whatever the task changed.
    """
    manager, extras = _manager(needs), unique(needs.extras)
    known = [f"--extra {name}" for name in extras if name in needs.all_extras]
    target = shlex.quote(f".[{','.join(extras)}]" if extras else ".")
    editable = f"uv pip install -e {target}"
    dependencies = " ".join(["uv pip install -r pyproject.toml", *known])
    if manager == "poetry":
        name = text(needs.poetry, "name") or text(needs.pyproject, "project", "name")
        module = re.escape(re.sub("[-.]", "_", name.lower()))
        files = needs.tree.below(needs.folder)
        has_code = any(re.match(rf"(src/)?{module}(/|\.py)", each) for each in files)
        packaged = needs.poetry.get("package-mode", has_code or "packages" in needs.poetry)
        return ["uv pip install --no-deps -e ."] if packaged else []
    if needs.path("setup.py") in needs.tree:
        return [editable]
    if "project" not in needs.pyproject:
        return [editable] if "metadata" in needs.setup_cfg or _is_flit(needs) else []
    is_package = pick(needs.pyproject, "tool", "uv", "package")
    if is_package or (is_package is None and "build-system" in needs.pyproject):
        return [editable]
    # With no build system, it may be an application that cannot be built.
    return [dependencies if manager == "uv" else f"{editable} || {dependencies}"]


def _is_flit(needs: Needs) -> bool:
    return bool(table(needs.pyproject, "tool", "flit", "metadata"))


def _checks(needs: Needs, ci: list[Command], tests: list[str], folders: list[str]) -> list[str]:
    """Chooses the test commands, and adds what they run on to the needs."""
    tree, folder = needs.tree, needs.folder
    config, packages = _pytest_config(needs), needs.packages()
    has_pytest = config or any(name.startswith("pytest") for name in packages)
    for written in (ci, needs.commands, recipe(tree, folder, "test") or []):
        here = [each for each in written if each.folder == folder]
        if own := [each for each in here if each.starts(_OWN_RUNNER)]:
            return unique(_own_runner(each) for each in own)[:3]
        if runs := [each for each in here if each.starts(r"py\.?test")]:
            lines = unique(_pytest(each) for each in runs)[:3]
            break
    else:
        manage = next((x for x in tree.below(folder) if basename(x) == "manage.py"), "")
        if manage and not (has_pytest or side_folder(manage)) and manage.count("/") < 2:
            return [f"python {quote_path(manage)} test"]
        lines = ["python -m pytest"]
        if not _TEST_FILE.search(tests[0]) and "python_files" not in config:
            lines = [" ".join([lines[0], *map(quote_path, tests[:50])])]
    if lines == ["python -m pytest"] and "testpaths" not in config:
        aside = [side_folder(name) for name in tree.below(folder) if _TEST_FILE.search(name)]
        ignored = unique(filter(None, [*_inner(folder, folders), *aside]))[:20]
        lines = [" ".join([lines[0], *(f"--ignore {quote_path(each)}" for each in ignored)])]
    options = " ".join([config, *lines])
    plugins = [name for name, sign in _PLUGINS.items() if re.search(sign, options)]
    needs.requirements += ["pytest", *(name for name in plugins if name not in packages)]
    return lines


def _pytest_config(needs: Needs) -> str:
    """Returns pytest's settings as one text to search."""
    tree, own = needs.tree, table(needs.pyproject, "tool", "pytest")
    settings = (
        table(tree.ini(needs.path("pytest.ini")), "pytest")
        or table(own, "ini_options")
        or own
        or table(tree.ini(needs.path("tox.ini")), "pytest")
        or table(needs.setup_cfg, "tool:pytest")
    )
    return " ".join(" ".join([name, *strings(value)]) for name, value in settings.items())


def _pytest(command: Command) -> str:
    kept = []
    for before, word in zip(command.words, command.words[1:], strict=False):
        takes_value = _REPORT.fullmatch(before) and not re.search("=|branch|append", before)
        if not _REPORT.fullmatch(word) and not (takes_value and not word.startswith("-")):
            kept.append(word)
    return command.shell("python", "-m", "pytest", *kept)


def _own_runner(command: Command) -> str:
    if command.starts("django|django-admin"):
        return command.shell("python", "-m", "django", *command.words[1:])
    return command.shell("python", *command.words[command.starts(r"python[\d.]*") :])
