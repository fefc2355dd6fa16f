import pytest

from agent_worker.environment.suggestions import suggest


@pytest.mark.parametrize(
    ("files", "installs", "checks"),
    [
        (
            {"go.mod": "", "Cargo.toml": ""},
            "cargo fetch",
            ["go test ./...", "cargo test --offline"],
        ),
        (
            {"go.mod": "", "Makefile": "lint :\ntest: a\ncheck:=1"},
            "go mod",
            ["make lint", "make test"],
        ),
        (
            {"pyproject.toml": "[project.optional-dependencies]\ndev = []", "manage.py": ""},
            "-e '.[dev]'",
            ["python manage.py test"],
        ),
        (
            {"pyproject.toml": "[", "package.json": "[]", "yarn.lock": ""},
            "yarn",
            ["python -m pytest"],
        ),
    ],
)
def test_the_suggestion_follows_the_projects_files(files, installs, checks):
    suggestion = suggest(files)
    assert installs in "\n".join(suggestion.setup)
    assert suggestion.checks == checks
