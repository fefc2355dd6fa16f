import pytest

from agent_worker.environment.detection import detect

POM = """<project xmlns="urn:pom"><properties>
<maven.compiler.source>1.8</maven.compiler.source></properties></project>"""
GRADLE_WRAPPER = {"gradlew": "", "gradle/wrapper/gradle-wrapper.jar": ""}


@pytest.mark.parametrize(
    ("files", "runtimes", "fetch", "check"),
    [
        (
            {"go.mod": "module a\ngo 1.22\n", "a_test.go": "", "tools/go.mod": "module t"},
            {"go": ">=1.22"},
            "go mod download",
            "go test ./...",
        ),
        (
            {"Cargo.toml": "[workspace]\nmembers = ['a']", "a/Cargo.toml": "[package]"}
            | {"Cargo.lock": "", "rust-toolchain.toml": "[toolchain]\nchannel = '1.80'"},
            {"rust": "1.80"},
            "cargo fetch --locked",
            "cargo test --offline --no-fail-fast --workspace",
        ),
        (
            {"pom.xml": POM, "core/pom.xml": POM, "core/src/test/A.java": ""},
            {"java": ">=8", "maven": ""},
            "failure.ignore=true test",
            "mvn -B -o test",
        ),
        (
            {"build.gradle.kts": "jvmToolchain(21)", "src/test/A.kt": "", **GRADLE_WRAPPER},
            {"java": "21"},
            "gradlew --no-daemon testClasses",
            "bash gradlew --no-daemon --offline test --continue",
        ),
        (
            {"Gemfile": "ruby '~> 3.2'", "Gemfile.lock": "", "spec/a_spec.rb": ""},
            {"ruby": "~> 3.2"},
            "BUNDLE_FROZEN=true bundle install",
            "bundle exec rspec",
        ),
    ],
)
def test_a_project_is_fetched_once_and_tested_offline(files, runtimes, fetch, check):
    found = detect(files)
    assert (found.runtimes, found.checks, found.missing) == (runtimes, check, [])
    assert found.setup_script.count(fetch) == 1


def test_a_gem_says_in_its_gemspec_what_it_needs():
    spec = 's.required_ruby_version = ">= 3.2"\n  s.add_dependency "redis-client", ">= 0.2"'
    found = detect({"Gemfile": "gemspec", "a.gemspec": spec, "test/a_test.rb": ""})
    assert (found.runtimes, found.checks) == ({"ruby": ">= 3.2"}, "bundle exec rake test")
    assert [each.name for each in found.services] == ["redis"]


def test_another_language_gets_its_makefiles_tests_and_a_sentence():
    found = detect({"composer.json": "", "Makefile": "check := 1\ntest: all\n\tphpunit\n"})
    assert found.checks == "make test"
    assert found.missing == ["composer.json is for PHP, which Treadle does not set up."]


@pytest.mark.parametrize(
    ("files", "version"),
    [
        ({}, ">=18"),
        ({".nvmrc": "# Ours\r\nv20.11.1\r\n"}, "20.11.1"),
        ({".nvmrc": "18", "web/.node-version": "22"}, "22"),
        ({".tool-versions": "ruby 3.3\nnodejs 22.1.0 20.0.0"}, "22.1.0"),
        ({"mise.toml": "[tools]\nnode = {version = '24'}"}, "24"),
        ({".devcontainer.json": "{image: 'x/devcontainers/typescript-node:1-22-bookworm'}"}, "22"),
        ({".nvmrc": "$(reboot)"}, ">=18"),
    ],
)
def test_the_nearest_version_file_wins_over_the_manifests_range(files, version):
    found = detect({"web/package.json": '{"engines": {"node": ">=18"}}'} | files)
    assert found.runtimes == {"node": version}


def test_mavens_modules_are_packaged_since_one_may_need_anothers_jar():
    pom = '<project xmlns="urn:pom"><modules><module>a</module></modules></project>'
    assert detect({"pom.xml": pom, "a/src/test/A.java": ""}).checks == "mvn -B -o package"


def test_a_job_that_builds_with_gradle_is_a_test_job():
    steps = "[{uses: actions/setup-java@v5, with: {java-version: 21}}, {run: ./gradlew build}]"
    workflow = f"jobs: {{build: {{steps: {steps}}}}}"
    found = detect({"build.gradle": "", ".github/workflows/build.yml": workflow})
    assert found.runtimes["java"] == "21"


def test_a_client_in_go_mod_brings_its_server_whatever_ends_its_line():
    found = detect({"go.mod": "require (\n\texample.com/lib/pq v1.0.0 \r\n)\n"})
    assert [each.name for each in found.services] == ["postgresql"]


def test_gos_setup_compiles_the_tests_and_goes_on_if_they_are_broken():
    found = detect({"go.mod": "module a", "a_test.go": ""})
    assert found.setup_script.endswith("\ngo test -exec=true ./... || true")
