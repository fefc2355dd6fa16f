"""Tells which files decide what a test runner runs, and what it counts as a pass."""

from collections.abc import Iterable

from agent_worker.workspace.paths import matching

_FILES = """
conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py setup.cfg
pyproject.toml sitecustomize.py usercustomize.py manage.py runtests.py .coveragerc
package.json .npmrc jest.config.* jest.setup.* jest-setup.* setupTests.* vitest.config.*
vitest.workspace.* vitest.setup.* vite.config.* node.config.json .mocharc* .taprc ava.config.*
go.mod go.work Cargo.toml **/.cargo/config **/.cargo/config.toml **/.config/nextest.toml
pom.xml .mvn/ mvnw build.gradle build.gradle.kts settings.gradle settings.gradle.kts
gradle.properties gradlew junit-platform.properties testng.xml
.rspec Rakefile phpunit.xml phpunit.xml.dist
Makefile makefile GNUmakefile justfile Justfile Taskfile.yml Taskfile.yaml
/.treadle/environment.toml
"""


def runner_configuration(changed: Iterable[str], commands: Iterable[str] = ()) -> list[str]:
    """Returns the changed paths that configure a runner, or are a script that a check starts."""
    paths = list(changed)
    programs = {program for command in commands for program in _programs(command)}
    known = set(matching(_FILES.split(), paths))
    return [
        path
        for path in paths
        if path in known or any(f"/{path}".endswith(f"/{each}") for each in programs)
    ]


def _programs(command: str) -> list[str]:
    """Lists the scripts that a command starts by their path, such as `scripts/test`."""
    found = []
    for step in command.replace("&&", ";").replace("|", ";").split(";"):
        words = [word.strip("\"'()") for word in step.split() if "=" not in word]
        if words and words[0] in ("bash", "sh", "source", "."):
            found += [word for word in words[1:] if not word.startswith("-")][:1]
        elif words and "/" in words[0]:
            found.append(words[0])
    return [each.removeprefix("./") for each in found]
