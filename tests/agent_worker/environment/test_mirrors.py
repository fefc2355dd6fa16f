import pytest

from agent_worker.environment import mirrors


def test_the_hosts_files_name_the_mirrors_and_its_variables_win(tmp_path):
    (tmp_path / "pip.conf").write_text(
        "[global]\nindex-url = https://old.example/simple\n"
        "extra_index_url =\n  file:///wheels\n  https://more.example/100%25\n"
    )
    (tmp_path / ".pip").mkdir()
    (tmp_path / ".pip/pip.conf").write_text("[install]\nindex-url = https://py.example/simple\n")
    (tmp_path / ".npmrc").write_text("registry = https://js.example/\n//js.example/:_authToken=t\n")
    (tmp_path / ".condarc").write_text("channel_alias: https://old.example\n")
    environ = {"HOME": str(tmp_path), "CONDA_CHANNEL_ALIAS": "https://conda.example"}
    environ["GOPROXY"] = "https://me:pw@go.example,direct"

    assert mirrors.variables(environ, tmp_path) == {
        "PIP_INDEX_URL": "https://py.example/simple",
        "UV_DEFAULT_INDEX": "https://py.example/simple",
        "PIP_EXTRA_INDEX_URL": "https://more.example/100%25",
        "npm_config_registry": "https://js.example/",
        "YARN_NPM_REGISTRY_SERVER": "https://js.example/",
        "CONDA_CHANNEL_ALIAS": "https://conda.example",
        "GOPROXY": "https://go.example,direct",
    }


@pytest.mark.parametrize(
    ("url", "passed"),
    [
        ("https://me:p@ss/w#rd@py.example:8443/simple", "https://py.example:8443/simple"),
        ("https://token@py.example/simple?key=secret", "https://py.example/simple"),
        ("https://py.example/t/secret/simple", None),
        ("https://py.example/a1B2c3D4e5F6g7H8/simple", None),
        ("https://[typo/simple", "https://[typo/simple"),
        ("/srv/wheels", None),
    ],
)
def test_no_credential_and_no_path_of_the_host_is_passed_on(url, passed, tmp_path):
    environ = {"HOME": str(tmp_path), "PIP_INDEX_URL": url}
    assert mirrors.variables(environ, tmp_path).get("PIP_INDEX_URL") == passed


def test_a_broken_file_is_named_in_the_log_and_fails_no_task(tmp_path, caplog):
    (tmp_path / "pip.conf").write_text("index-url = https://py.example")
    (tmp_path / ".condarc").write_text("- [")
    assert mirrors.variables({"HOME": str(tmp_path), "PIP_CONFIG_FILE": ""}, tmp_path) == {}
    assert "pip.conf cannot be read" in caplog.text
    assert ".condarc cannot be read" in caplog.text
