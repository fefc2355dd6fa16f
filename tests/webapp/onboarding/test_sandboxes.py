from webapp.workers.backend import check_backend

PAGE = "/settings/sandboxes/"


def test_the_instance_admin_sees_what_a_host_cannot_enforce(client, owner):
    client.force_login(owner)
    assert PAGE in client.get("/settings/").text
    assert "No worker has started" in client.get(PAGE).text
    check_backend()
    check_backend()
    assert client.get(PAGE).text.count("Memory is not capped by the kernel") == 1


def test_a_host_without_a_sandbox_shows_its_remedy(client, owner, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: None)
    check_backend()
    client.force_login(owner)
    assert "install bubblewrap" in client.get(PAGE).text
    assert "No engine answers" in client.get(PAGE).text


def test_a_team_admin_does_not_see_the_page(client, outsider):
    client.force_login(outsider)
    assert PAGE not in client.get("/settings/").text
    assert client.get(PAGE).status_code == 403
