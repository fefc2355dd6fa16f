import pytest

from agent_worker.environment.detection import detect

TESTS = {"tests/test_it.py": ""}
PACKAGE = '[build-system]\nrequires = []\n[project]\nname = "app"\n'


def installs(files):
    lines = [line.strip() for line in detect(TESTS | files).setup_script.split("\n")]
    assert lines[1].startswith("uv venv ")
    return lines[3:-1]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        pytest.param({}, ["uv pip install pytest"], id="no manifest"),
        pytest.param(
            dict.fromkeys(f"requirements{x}.txt" for x in ("", "-test", "-dev", "-docs")),
            [
                "uv pip install -r requirements.txt",
                "uv pip install -r requirements-test.txt",
                "uv pip install pytest",
            ],
            id="the list for tests, not for development or docs",
        ),
        pytest.param(
            {"pyproject.toml": PACKAGE + "[project.optional-dependencies]\ndev = []\ndocs = []"},
            ["uv pip install pytest", "uv pip install -e '.[dev]'"],
            id="the extra for development where there is none for tests",
        ),
        pytest.param(
            {"setup.py": "E = {'testing': ['a']}\nsetup(extras_require=E, tests_require=['mock'])"},
            ["uv pip install mock pytest", "uv pip install -e '.[testing]'"],
            id="setup.py",
        ),
        pytest.param(
            {"pyproject.toml": PACKAGE + "[dependency-groups]\ntests = []", "uv.lock": ""},
            [
                "uv sync --active --inexact --frozen --group tests",
                "uv pip install pytest",
                "uv pip install -e .",
            ],
            id="uv",
        ),
        pytest.param(
            {
                "pyproject.toml": '[tool.poetry]\nname = "a-b"\n[tool.poetry.group.test]\n'
                "optional = true",
                "src/a_b/__init__.py": "",
            },
            [
                "poetry install --no-root --with test",
                "uv pip install pytest",
                "uv pip install --no-deps -e .",
            ],
            id="Poetry",
        ),
        pytest.param(
            {
                "pyproject.toml": PACKAGE + "[tool.hatch.envs.default]\nfeatures = ['cli']\n"
                "[tool.hatch.envs.test]\ndependencies = ['psutil>=5']"
            },
            ["uv pip install 'psutil>=5' pytest", "uv pip install -e '.[cli]'"],
            id="Hatch",
        ),
        pytest.param(
            {
                "tox.ini": "[testenv]\ndeps =\n  freezegun # time\n  py38: old\n  {[base]deps}\n"
                "  -r{toxinidir}/ci/pins.txt\n[pytest]\naddopts = --cov app -n auto",
                "ci/pins.txt": "",
            },
            [
                "uv pip install -r ci/pins.txt",
                "uv pip install freezegun pytest pytest-cov pytest-xdist",
            ],
            id="tox, and the plugins that pytest's options need",
        ),
    ],
)
def test_what_the_tests_need_is_installed_and_the_project_itself_last(files, expected):
    assert installs({name: content or "" for name, content in files.items()}) == expected


@pytest.mark.parametrize(
    ("files", "check"),
    [
        ({"manage.py": "", "shop/tests.py": ""}, "python manage.py test"),
        ({"manage.py": "", "requirements.txt": "pytest-django", **TESTS}, "python -m pytest"),
        ({"setup.py": "", "tests.py": ""}, "python -m pytest tests.py"),
        (
            {"setup.py": "setup(ext_modules=[Extension('a', ['a.c'])])", **TESTS},
            "uv pip install --offline --no-deps -e . && python -m pytest",
        ),
        ({"examples/a/test_a.py": "", **TESTS}, "python -m pytest --ignore examples"),
        (
            {"tox.ini": "[testenv]\ncommands = pytest --cov app -W error {posargs:tests}", **TESTS},
            "python -m pytest -W error tests",
        ),
        (
            {"Makefile": "test:\n\t@coverage run -m django test --settings=t.s\n", **TESTS},
            "python -m django test --settings=t.s",
        ),
    ],
)
def test_the_check_is_the_projects_own_way_to_run_its_tests(files, check):
    assert detect(files).checks == check


def test_each_project_has_its_own_environment_and_a_workspace_shares_one():
    packages = {f"{name}/pyproject.toml": PACKAGE for name in ("api", "worker")}
    files = packages | {"api/test_a.py": "", "worker/test_w.py": ""}
    assert detect(files).checks.split("\n") == [
        "cd api && python -m pytest",
        "cd worker && . ~/.venvs/worker/bin/activate && python -m pytest",
    ]

    workspace = detect(files | {"pyproject.toml": "[tool.uv.workspace]\nmembers = ['*']"})
    assert workspace.checks == "cd api && python -m pytest\ncd worker && python -m pytest"
    assert workspace.setup_script.count("uv venv") == 1
    assert "--all-packages" in workspace.setup_script


def test_a_package_further_in_is_used_in_place_of_the_registrys():
    files = {"pyproject.toml": PACKAGE + "dependencies = ['App_Core>=1']", "core/test_c.py": ""}
    files["core/pyproject.toml"] = PACKAGE.replace("app", "app-core")
    assert installs(files)[-2:] == ["uv pip install -e .", "(cd core && uv pip install -e .)"]
    assert detect(TESTS | files).checks.split("\n") == [
        "python -m pytest --ignore core",
        "cd core && python -m pytest",
    ]


@pytest.mark.parametrize(
    ("lock", "how"), [({"Pipfile.lock": ""}, "sync"), ({}, "install --skip-lock")]
)
def test_pipenv_installs_from_the_mirror_and_its_test_script_is_the_check(lock, how):
    pipfile = "[packages]\nrq = '*'\n[scripts]\ntest = 'pytest -m unit'\n"
    found = detect({"Pipfile": pipfile, "test_a.py": ""} | lock)
    assert f"pipenv {how} --dev ${{PIP_INDEX_URL:+--pypi-mirror" in found.setup_script
    assert found.checks == "python -m pytest -m unit"
    assert [each.name for each in found.services] == ["redis"]


def test_a_module_named_test_inside_a_package_is_not_a_test():
    assert detect({"setup.py": "", "shop/models/test.py": ""}).checks == ""
    assert detect({"setup.py": "", "test.py": ""}).checks == "python -m pytest test.py"
