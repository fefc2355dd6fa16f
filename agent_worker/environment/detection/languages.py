"""Go, Rust, Java and Ruby projects, whose tools leave few choices."""

import re
from collections.abc import Iterator
from posixpath import join

from agent_worker.environment.detection.commands import Command
from agent_worker.environment.detection.project import Jobs, Project, folders_with, outermost
from agent_worker.environment.detection.tree import Tree
from agent_worker.environment.detection.values import strings, table, text
from agent_worker.environment.detection.workspaces import members

_GRADLE_FILES = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
_JAVA_SETTINGS = ("maven.compiler.release", "maven.compiler.source", "java.version", "release")
_GRADLE_JAVA = re.compile(
    r"(?:JavaLanguageVersion\.of\(|jvmToolchain\()(\d+)|JavaVersion\.VERSION_(?:1_)?(\d+)"
)
_RUBY_VERSION = re.compile(r"""(?m)(?:^ruby[ (]+|\.required_ruby_version *= *)["']([^"'\n]+)""")
_GEM = re.compile(r"""(?m)^[ \t]*(?:gem|\w+\.add_\w*dependency)[ (]+["']([\w-]+)""")


def go(tree: Tree, jobs: Jobs) -> Iterator[Project]:
    for folder in folders_with(tree, "go.mod"):
        manifest = tree.text(join(folder, "go.mod"))
        version = re.search(r"(?m)^go +(\d+\.\d+(\.\d+)?)", manifest)
        direct = re.findall(r"(?m)^(?:require |[ \t]+)([\w./-]+) v\S+[ \t]*$", manifest)
        # Go's cache is read-only by default, and then cannot be deleted.
        vendored = tree.uses(folder, "vendor/modules.txt")
        setup = [] if vendored else ["go mod download -modcacherw"]
        ci = _first(jobs.commands(folder, "go|make"), "go test")
        tags = [f"-tags={each}" for each in ci.option("-tags")[:1]]
        short = ["-short"] if "-short" in ci.words else []
        check = ci.shell("go", "test", *tags, *short, "./...")
        checks = [check] if any(name.endswith("_test.go") for name in tree.below(folder)) else []
        if checks:
            # Fills the build cache, or every task would compile the standard library again.
            setup.append(f"{ci.shell('go', 'test', *tags, '-exec=true', './...')} || true")
        at_least = f">={version[1]}" if version else ""
        yield Project("go", folder, setup, checks, at_least, packages=set(direct))


def rust(tree: Tree, jobs: Jobs) -> Iterator[Project]:
    folders = folders_with(tree, "Cargo.toml")
    covered: set[str] = set()
    for folder in folders:
        if folder in covered or not (manifest := tree.toml(join(folder, "Cargo.toml"))):
            continue
        dependencies = table(manifest, "dependencies") | table(manifest, "dev-dependencies")
        paths = [path for each in dependencies.values() if (path := text(each, "path"))]
        if "workspace" in manifest:
            covered.update(
                members(folder, strings(manifest, "workspace", "members") + paths, folders)
            )
        # Without a lock file, Cargo makes one. It stays, since a run with no network needs it.
        setup = ["cargo fetch --locked" if tree.uses(folder, "Cargo.lock") else "cargo fetch"]
        ci = _first(jobs.commands(folder, "cargo|make"), "cargo test")
        options = [f"--features={each}" for each in ci.option("--features")]
        if "--all-features" in ci.words:
            options.append("--all-features")
        if "workspace" in manifest:
            options.append("--workspace")
        check = ci.shell("cargo", "test", "--offline", "--no-fail-fast", *options)
        version = text(manifest, "package", "rust-version")
        version = version or text(manifest, "workspace", "package", "rust-version")
        at_least = f">={version}" if version else ""
        yield Project("rust", folder, setup, [check], at_least, packages=set(dependencies))


def java(tree: Tree, jobs: Jobs) -> Iterator[Project]:
    """Finds Maven and Gradle projects.

    Both tools fetch their test runners only when tests run, so the setup runs them once.
    """
    for folder in outermost(folders_with(tree, "pom.xml", *_GRADLE_FILES)):
        jobs.commands(folder, r"(\./)?(mvn|gradle)w?")
        project = (_maven if join(folder, "pom.xml") in tree else _gradle)(tree, folder)
        if not any(re.search(r"(^|/)(tests?|\w+Test)/", name) for name in tree.below(folder)):
            project.checks = []
        yield project


def _maven(tree: Tree, folder: str) -> Project:
    wrapped = join(folder, "mvnw") in tree and tree.below(join(folder, ".mvn/wrapper"))
    mvn = "sh mvnw -B" if wrapped else "mvn -B"
    pom = tree.xml(join(folder, "pom.xml"))
    written = [] if pom is None else [pom.findtext(f".//{{*}}{x}", "") for x in _JAVA_SETTINGS]
    versions = [found[1] for x in written if (found := re.fullmatch(r"(?:1\.)?(\d+)", x.strip()))]
    # A module may need another's jar, which the phase `test` does not make.
    phase = "test" if pom is None or pom.find("{*}modules") is None else "package"
    lenient = "--no-transfer-progress -Dmaven.test.failure.ignore=true"
    setup = [f"{mvn} {lenient} {phase}", f"{mvn} clean"]
    at_least = f">={versions[0]}" if versions else ""
    return Project(
        "java", folder, setup, [f"{mvn} -o {phase}"], at_least, {} if wrapped else {"maven": ""}
    )


def _gradle(tree: Tree, folder: str) -> Project:
    jar = join(folder, "gradle/wrapper/gradle-wrapper.jar")
    wrapped = join(folder, "gradlew") in tree and jar in tree
    gradle = "bash gradlew --no-daemon" if wrapped else "gradle --no-daemon"
    script = "".join(tree.text(join(folder, name)) for name in _GRADLE_FILES)
    if "android" in script:
        tree.missing.append("The Android SDK is not installed.")
    found = _GRADLE_JAVA.search(script)
    version = (found[1] or f">={found[2]}") if found else ""
    setup = [f"{gradle} testClasses", f"{gradle} test --continue || true", f"{gradle} clean"]
    checks = [f"{gradle} --offline test --continue"]
    return Project("java", folder, setup, checks, version, {} if wrapped else {"gradle": ""})


def ruby(tree: Tree, jobs: Jobs) -> Iterator[Project]:
    for folder in folders_with(tree, "Gemfile"):
        gemfile, files = tree.text(join(folder, "Gemfile")), tree.below(folder)
        jobs.commands(folder, r"(bin/)?(bundle|rake|rspec|rails)")
        frozen = "BUNDLE_FROZEN=true " if tree.uses(folder, "Gemfile.lock") else ""
        setup = ["bundle config set --global path ~/.gems", f"{frozen}bundle install"]
        checks = []
        if any(re.fullmatch(r"spec/.*_spec\.rb", name) for name in files):
            checks.append("bundle exec rspec")
        if any(re.fullmatch(r"test/.*\.rb", name) and "test" in name[5:] for name in files):
            checks.append(f"bundle exec {'rails' if 'bin/rails' in files else 'rake'} test")
        if tree.uses(folder, "config/database.yml"):
            checks = [f"RAILS_ENV=test bundle exec rails db:prepare && {each}" for each in checks]
        specs = [name for name in files if name.endswith(".gemspec") and "/" not in name]
        written = "\n".join([gemfile, *(tree.text(join(folder, name)) for name in specs)])
        version, gems = _RUBY_VERSION.search(written), set(_GEM.findall(written))
        yield Project("ruby", folder, setup, checks, version[1] if version else "", packages=gems)


def _first(commands: list[Command], start: str) -> Command:
    return next((each for each in commands if each.starts(start)), Command("", ()))
