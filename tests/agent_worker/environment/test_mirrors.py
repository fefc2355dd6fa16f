import pytest

from agent_worker.environment import mirrors


def test_the_hosts_files_name_the_mirrors_and_its_variables_win(tmp_path):
    (tmp_path / "pip.conf").write_text(
        "[global]\nindex-url = https://old.example/simple\n"
        "extra_index_url =\n  file:///wheels\n  https://more.example/100%25\n"
    )
    (tmp_path / ".pip").mkdir()
    (tmp_path / ".pip/pip.conf").write_text("[install]\nindex-url = https://py.example/simple\n")
    (tmp_path / ".npmrc").write_text(
        "registry = https://js.example/\n//other.example/:_authToken=t\n"
    )
    (tmp_path / ".condarc").write_text("channel_alias: https://old.example\n")
    environ = {"HOME": str(tmp_path), "CONDA_CHANNEL_ALIAS": "https://conda.example"}
    environ["GOPROXY"] = "https://go.example,direct"

    assert mirrors.variables(environ=environ, etc=tmp_path) == {
        "PIP_INDEX_URL": "https://py.example/simple",
        "UV_DEFAULT_INDEX": "https://py.example/simple",
        "PIP_EXTRA_INDEX_URL": "https://more.example/100%25",
        "npm_config_registry": "https://js.example/",
        "YARN_NPM_REGISTRY_SERVER": "https://js.example/",
        "CONDA_CHANNEL_ALIAS": "https://conda.example",
        "GOPROXY": "https://go.example,direct",
    }


@pytest.mark.parametrize(
    "url",
    [
        "https://me:p@ss/w#secret@py.example:8443/simple",
        "https://me:1/secret@py.example/simple",
        "https://py.example/simple?key=secret",
        "https://py.example/t/secret/simple",
        "https://py.example/secret1B2c3D4e5F6g7H8/simple",
        "https://in-npmrc.example/",
        "https://in-netrc.example/",
        "me:secret@go.example,https://go.example",
        "/srv/wheels",
    ],
)
def test_a_mirror_that_needs_a_login_or_the_hosts_files_is_left_out(url, tmp_path, caplog):
    (tmp_path / ".npmrc").write_text("//in-npmrc.example/:_authToken=secret\n")
    (tmp_path / ".netrc").write_text("machine in-netrc.example login me password secret\n")
    environ = {"HOME": str(tmp_path), "PIP_INDEX_URL": url, "GOPROXY": f"{url},direct"}
    assert mirrors.variables(environ=environ, etc=tmp_path) == {}
    assert "secret" not in caplog.text


@pytest.mark.parametrize(
    ("hosts", "private", "logged"),
    [
        (["*"], ["127.0.0.2:8443"], ""),
        (["127.0.0.2:8443"], ["127.0.0.0/8:8443"], ""),
        (["*"], [], "can list 127.0.0.2:8443 in TREADLE_PRIVATE_HOSTS"),
        (["py.example"], ["*"], "network rule does not allow 127.0.0.2"),
    ],
)
def test_a_mirror_that_the_proxy_would_refuse_is_left_out(hosts, private, logged, tmp_path, caplog):
    environ = {"HOME": str(tmp_path), "CONDA_CHANNEL_ALIAS": "https://127.0.0.2:8443"}
    assert bool(mirrors.variables(hosts, private, environ, tmp_path)) != bool(logged)
    assert logged in caplog.text


def test_a_broken_file_is_named_in_the_log_and_fails_no_task(tmp_path, caplog):
    (tmp_path / "pip.conf").write_text("index-url = https://py.example")
    (tmp_path / ".condarc").write_text("- [")
    environ = {"HOME": str(tmp_path), "PIP_CONFIG_FILE": ""}
    assert mirrors.variables(environ=environ, etc=tmp_path) == {}
    assert "pip.conf cannot be read" in caplog.text
    assert ".condarc cannot be read" in caplog.text
