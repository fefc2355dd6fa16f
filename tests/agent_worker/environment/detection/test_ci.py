import subprocess

from agent_worker.environment.definition import Service
from agent_worker.environment.detection import detect

PYTHON = {"backend/requirements.txt": "django", "backend/tests/test_it.py": ""}
WORKFLOW = """
on: push
env: {LEVEL: 3.10, LD_PRELOAD: ./x.so, PATH: /opt}
jobs:
  deploy:
    env: {STAGE: live}
    steps: [{run: pytest --live, working-directory: backend}]
  test-windows:
    runs-on: windows-latest
    steps: [{run: pytest --windows, working-directory: backend}]
  test-backend:
    defaults: {run: {working-directory: ./backend}}
    services:
      db:
        image: postgres:16
        env: {POSTGRES_USER: shop, POSTGRES_PASSWORD: it's p@ss}
        ports: ["5433:5432"]
      search: {image: "elasticsearch:8"}
    steps:
      - uses: actions/setup-python@v5
        with: {python-version: 3.10}
      - run: sudo apt-get install -y gettext
      - run: |
          python -m pip install --upgrade pip freezegun
          pip install django==${{ matrix.django }}
          if [ -n "$NIGHTLY" ]; then
            pytest --nightly
          fi
      - run: pytest -k ${{ matrix.part }}
      - run: |
          TZ=UTC coverage run -m pytest -m "not slow" \\
            --junitxml=report.xml
          twine upload dist/a.whl
        env:
          DATABASE_URL: postgres://shop:secret@db:5433/shop
          STRIPE_KEY: ${{ secrets.STRIPE }}
"""


def test_a_workflow_gives_its_test_command_packages_services_and_variables():
    found = detect(PYTHON | {".gitea/workflows/ci.yml": WORKFLOW})

    assert found.checks == "cd backend && TZ=UTC python -m pytest -m 'not slow'"
    assert "  uv pip install freezegun pytest\n" in found.setup_script
    assert found.runtimes["python"] == "3.10"
    assert found.services == [
        Service(name="postgresql", port=5433, user="shop", password="it's p@ss", database="shop")
    ]
    assert found.variables == {
        "LEVEL": "3.10",
        "DATABASE_URL": "postgres://shop:secret@127.0.0.1:5433/shop",
    }
    assert found.missing == [
        "The tests may need elasticsearch:8, which Treadle cannot run.",
        ".gitea/workflows/ci.yml sets STRIPE_KEY from a secret, which is not provided.",
        ".gitea/workflows/ci.yml installs system packages, and Treadle does not: gettext.",
    ]
    assert found.sources == [".gitea/workflows/ci.yml", "backend/requirements.txt"]


def test_a_gitlab_job_inherits_and_reaches_its_services_on_loopback():
    pipeline = """
    variables: {MYSQL_DATABASE: shop, DB_HOST: mysql, DB_ENGINE: mysql}
    .base: &base {image: "python:3.12-slim"}
    .db: {services: ["mysql:8"], rules: !reference [.base, rules]}
    unit:
      <<: *base
      extends: .db
      before_script: [cd backend]
      script: [pytest -x]
    """
    found = detect(PYTHON | {".gitlab-ci.yml": pipeline})
    assert found.checks == "cd backend && python -m pytest -x"
    assert found.services == [Service(name="mysql", database="shop")]
    assert (found.variables["DB_HOST"], found.variables["DB_ENGINE"]) == ("127.0.0.1", "mysql")
    assert found.runtimes["python"] == "3.12"


def test_services_come_from_compose_and_from_clients_but_not_from_unused_extras():
    compose = """
    services:
      app: {image: ours/app}
      db: {image: postgis/postgis, environment: ["POSTGRES_DB=${DB:-maps}"]}
    """
    project = "[project]\ndependencies = ['RQ>=2']\noptional-dependencies.mysql = ['pymysql']"
    found = detect({"compose.yaml": compose, "pyproject.toml": project, "test_it.py": ""})
    assert found.services == [Service(name="postgresql", database="maps"), Service(name="redis")]
    assert found.missing == []


def test_a_written_setup_runs_step_by_step_and_without_what_a_sandbox_cannot_do(tmp_path):
    steps = """
    jobs:
      copilot-setup-steps:
        steps:
          - run: sudo touch root
          - run: touch ${{ github.sha }}
          - run: npm ci
          - run: |
              false
              touch after-a-failure
          - {run: touch "$NAME", env: {NAME: made}, working-directory: my tools}
    """
    found = detect({".github/workflows/copilot-setup-steps.yml": steps})
    (tmp_path / "my tools").mkdir()
    done = subprocess.run(["bash", "-ec", found.setup_script], cwd=tmp_path, capture_output=True)

    assert (done.returncode, done.stdout.count(b"failed")) == (0, 1)
    assert [path.name for path in tmp_path.rglob("*")] == ["my tools", "made"]
    assert sum("cannot run in a sandbox" in each for each in found.missing) == 2


def test_a_dev_container_may_have_comments_and_commands_of_any_form():
    written = """{
      // Ours.
      "onCreateCommand": ["touch", "a b"],
      "postCreateCommand": {"one": "pip install freezegun", "two": "make data",},
      "containerEnv": {"MODE": "dev", "HERE": "${localWorkspaceFolder}"},
    }"""
    found = detect({".devcontainer/devcontainer.json": written, "test_it.py": "", "setup.py": ""})
    assert "uv pip install -e ." in found.setup_script.partition("make data")[2]
    assert "uv pip install freezegun pytest" in found.setup_script
    assert found.setup_script.count("bash -ec") == 2
    assert found.variables == {"MODE": "dev"}
