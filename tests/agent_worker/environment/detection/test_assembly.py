import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_worker.environment.checks import read_checks
from agent_worker.environment.definition import Definition
from agent_worker.environment.detection import detect, read_files
from agent_worker.environment.detection.files import MAX_FILE_BYTES
from agent_worker.sandbox.guest.setup_outputs import LOCK_FILE
from tests.support.git import make_repository

NODE = '{"scripts": {"test": "vitest"}}'
WORKFLOW = ".github/workflows/ci.yml"
LEVELS = list(zip("abcdefghijklmnopqrs", "bcdefghijklmnopqrst", strict=True))


def bomb(level):
    return "a: &a {k: v}\n" + "".join(
        f"{new}: &{new} {level.replace('X', f'*{old}, ' * 9)}\n" for old, new in LEVELS
    )


def test_a_commit_is_read_as_people_save_it_and_without_its_examples(tmp_path):
    files = {
        "backend/requirements.txt": "Django==5.2\r\npsycopg2-binary==2.9\r\n".encode("utf-16"),
        "backend/manage.py": "",
        "backend/shop/tests.py": "",
        "frontend/package.json": NODE.encode("utf-8-sig"),
        "frontend/pnpm-lock.yaml": "lockfileVersion: 5.4\n" + "#\n" * MAX_FILE_BYTES,
        "large/package.json": NODE + " " * MAX_FILE_BYTES,
    }
    for aside in ("examples/a", "docs", "tests/a", "frontend/node_modules/a", "src/__fixtures__"):
        files[f"{aside}/package.json"] = NODE

    found = detect(read_files(make_repository(tmp_path / "project", files) / ".git", "HEAD"))

    assert found.checks.split("\n") == [
        "cd backend && python manage.py test",
        "cd frontend && CI=true pnpm run test",
    ]
    assert [each.name for each in found.services] == ["postgresql"]
    assert found.runtimes == {"python": "", "uv": "", "node": "", "pnpm": "7"}
    assert found.missing == ["large/package.json is too large to read."]


def test_a_repository_with_nothing_known_needs_nothing():
    assert detect({"README.md": "", "hello.py": ""}) == Definition()


def test_a_change_to_any_manifest_that_was_used_runs_the_setup_again():
    names = """pyproject.toml setup.py setup.cfg tox.ini hatch.toml uv.lock .python-version
    pnpm-workspace.yaml pnpm-lock.yaml .nvmrc go.mod .tool-versions Cargo.lock rust-toolchain
    settings.gradle Gemfile Gemfile.lock .ruby-version test_a.py a_test.go"""
    files = dict.fromkeys(names.split(), "") | {"package.json": NODE, "Cargo.toml": "[package]"}
    sources = detect(files).sources
    assert len(sources) > 15
    assert [path for path in sources if not LOCK_FILE.search(path)] == []


@pytest.mark.parametrize("folder", ["my app", "$(touch x)", "it's", "-P", "a # timeout: no", "é"])
def test_a_folders_name_stays_a_name(folder, tmp_path):
    (tmp_path / folder).mkdir()
    found = detect({f"{folder}/package.json": NODE})
    (check,) = read_checks(found.checks)
    script = f"npm() {{ pwd; }}\n{found.setup_script}\n{check.command}"
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == f"{tmp_path / folder}\n" * 2


@pytest.mark.parametrize(
    ("path", "content", "said"),
    [
        ("pyproject.toml", "[project", "is not valid TOML"),
        ("pyproject.toml", "a = " + "[" * 5000, "is not valid TOML"),
        ("pyproject.toml", "a." * 100_000 + "a = 1", "is too large"),
        ("tox.ini", "[a]\nb" + " " * 60_000 + "c", "is too large"),
        ("setup.py", "print 'old'", "is not valid Python"),
        ("tox.ini", "no section", "is not valid INI"),
        ("package.json", "[" * 50_000, "is not valid JSON"),
        ("package.json", "[]", "does not hold named settings"),
        ("pom.xml", "<project>", "is not valid XML"),
        (".devcontainer.json", "{a:[" * 40, "is not valid JSON"),
        (WORKFLOW, "a: [", "is not valid YAML"),
        (WORKFLOW, "a: !!python/object/apply:os.getpid []", "is not valid YAML"),
        (WORKFLOW, "a: &a [*a]", "is too large"),
        (WORKFLOW, bomb("[X]"), "is too large"),
        (WORKFLOW, bomb("{<<: [X]}"), "is too large"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_file_is_named_and_the_rest_still_works(path, content, said):
    found = detect({path: content, "test_a.py": "", "api/go.mod": "", "api/a_test.go": ""})
    assert any(each.startswith(f"{path} {said}") for each in found.missing)
    assert "cd api && go test ./..." in found.checks


SHAPES = {
    "pyproject.toml": {
        "project": {"dependencies": ["a"], "optional-dependencies": {"test": ["a"]}},
        "dependency-groups": {"test": ["a"]},
        "tool": {
            "poetry": {"name": "a", "group": {"dev": {"dependencies": {"a": "1"}}}},
            "hatch": {"envs": {"test": {"dependencies": ["a"], "scripts": {"test": "pytest"}}}},
            "tox": {"env_run_base": {"deps": ["a"], "commands": [["pytest"]]}},
            "uv": {"workspace": {"members": ["a"]}},
            "pytest": {"ini_options": {"addopts": "-x"}},
        },
    },
    "Cargo.toml": {"package": {"rust-version": "1"}, "workspace": {"members": ["a"]}},
    "package.json": {"scripts": {"test": "a"}, "workspaces": ["a"], "engines": {"node": "1"}},
    ".devcontainer.json": {"postCreateCommand": {"a": "b"}, "containerEnv": {"A": "b"}},
    ".gitlab-ci.yml": {"test": {"script": ["pytest"], "services": ["redis"], "extends": "test"}},
    WORKFLOW: {
        "jobs": {
            "test": {
                "services": {"a": {"image": "postgres", "ports": ["1"], "env": {"A": "b"}}},
                "steps": [{"run": "pytest", "working-directory": ".", "env": {"A": "b"}}],
            }
        }
    },
}
WRONG = [True, 7, 1.5, "", "/", "..", "'", "a\nb", "pytest '# timeout: x'", [], [[1]], {"a": {}}]


def spoiled(shape, random):
    if random.random() < 0.1:
        return random.choice(WRONG)
    if isinstance(shape, dict):
        return {key: spoiled(value, random) for key, value in shape.items()}
    return [spoiled(each, random) for each in shape] if isinstance(shape, list) else shape


def as_toml(data):
    return "\n".join(f"{k} = {json.dumps(v, separators=(',', '='))}" for k, v in data.items())


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.randoms(use_true_random=True))
def test_values_of_the_wrong_type_still_give_scripts_that_parse(random):
    files = {"test_a.py": ""}
    for path, shape in SHAPES.items():
        data = {key: spoiled(value, random) for key, value in shape.items()}
        files[path] = as_toml(data) if path.endswith(".toml") else json.dumps(data)
    found = detect(files)
    script = "\n".join([found.setup_script, *(each.command for each in read_checks(found.checks))])
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)


@pytest.mark.parametrize(("broken", "code"), [("none", 0), ("api", 0), ("web", 0), ("*", 1)])
def test_a_setup_fails_only_if_no_project_is_left_to_test(broken, code, tmp_path):
    for folder in ("api", "web"):
        (tmp_path / folder).mkdir()
    found = detect({"api/setup.py": "", "api/test_a.py": "", "web/package.json": NODE})
    installers = f"""
        npm() {{ [[ $PWD != */{broken} ]]; }}
        uv() {{ mkdir -p ~/.venv/bin; : >~/.venv/bin/activate; [ $1 = venv ] || pip; }}
        pip() {{ : >~/.venv/installed; npm; }}
        export -f npm uv pip
    """
    done = subprocess.run(
        ["env", f"HOME={tmp_path}", "bash", "-ec", installers + found.setup_script],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == code
    assert ("The node setup in web failed" in done.stdout) == (broken in ("web", "*"))
    # Half an install could hold a published copy of the project, which its tests would then load.
    assert (tmp_path / ".venv/installed").exists() == (broken in ("none", "web"))


def test_the_scripts_and_version_files_that_ci_names_are_followed(tmp_path):
    steps = [
        {"uses": "actions/setup-python@v5", "with": {"python-version-file": "ci/.python-version"}},
        {"run": "uv run bash scripts/prepare.sh", "working-directory": "api"},
        {"run": './scripts/tests.sh "${{ github.sha }}"', "working-directory": "api"},
    ]
    files = {
        WORKFLOW: json.dumps({"jobs": {"test": {"steps": steps}}}),
        "ci/.python-version": "3.13\n",
        "api/requirements.txt": "",
        "api/tests/test_a.py": "",
        "api/scripts/prepare.sh": "alembic upgrade head\nsh scripts/prepare.sh\n",
        "api/scripts/tests.sh": 'set -e\nbash scripts/unit.sh "$@"\n',
        "api/scripts/unit.sh": "MODE=test coverage run -m pytest tests\n",
    }
    found = detect(read_files(make_repository(tmp_path / "project", files) / ".git", "HEAD"))
    assert found.checks == "cd api && alembic upgrade head && MODE=test python -m pytest tests"
    assert found.runtimes["python"] == "3.13"
