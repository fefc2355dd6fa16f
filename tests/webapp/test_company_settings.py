import base64
import socket
from concurrent.futures import ThreadPoolExecutor

from tests.support import servers


def python(install, code):
    return install.manage("shell", "-v0", "-c", code)


def test_a_company_authority_is_added_to_the_systems_for_git_and_httpx(install, origin, tmp_path):
    certificate = servers.make_certificate(tmp_path / "company.pem")
    with servers.GitServer(origin.parent, "token", certificate) as server:
        code = f"""
import httpx, ssl, subprocess
print(httpx.get("{server.url}").status_code)
subprocess.run(["git", "ls-remote", "{server.url.replace("//", "//me:token@")}/shop"], check=True)
assert ssl.create_default_context().cert_store_stats()["x509"] > 1
"""
        assert "CERTIFICATE_VERIFY_FAILED" in python(install, code).stderr
        install.env["TREADLE_CA_FILE"] = str(certificate)
        done = python(install, code)
    assert done.returncode == 0, done.stderr


def test_a_file_without_certificates_is_refused_by_its_setting(install, tmp_path):
    (tmp_path / "empty.pem").touch()
    install.env["TREADLE_CA_FILE"] = str(tmp_path / "empty.pem")
    assert "TREADLE_CA_FILE must be" in install.run("list").stderr


def take_mail(listener):
    replies = {b"ehlo": b"250-hello\r\n250 AUTH PLAIN", b"auth": b"235 ok", b"data": b"354 go"}
    connection, heard = listener.accept()[0], b""
    with connection:
        connection.sendall(b"220 hello\r\n")
        while data := connection.recv(65536):
            heard += data
            connection.sendall(replies.get(data[:4].lower(), b"250 ok") + b"\r\n")
    return heard


def test_mail_goes_to_the_smtp_server_with_its_login(install):
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(60)
        heard = pool.submit(take_mail, listener)
        install.env["TREADLE_SMTP_URL"] = f"smtp://me:p%40ss@127.0.0.1:{listener.getsockname()[1]}"
        install.env["TREADLE_MAIL_FROM"] = "agent@example.test"
        python(
            install, "from django.core import mail; mail.send_mail('Hi', '', None, ['a@b.test'])"
        )
    assert base64.b64encode(b"\0me\0p@ss") in heard.result()
    assert b"From: agent@example.test" in heard.result()
