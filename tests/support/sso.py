"""An OpenID Connect provider and a GitHub Enterprise, as far as signing in goes."""

import base64
import hashlib
import json
import secrets
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt

from tests.support import servers

CLIENT_ID = "treadle"
CLIENT_SECRET = "a-client-secret-of-at-least-32-bytes"


class IdentityProvider(servers.HttpServer):
    """Signs in whoever `be` last named, without asking."""

    def __init__(self):
        super().__init__(_Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.audience = CLIENT_ID
        self.codes, self.tokens = {}, {}

    def be(self, email, verified=True, subject="1", nickname="sso"):
        self.person = {"sub": subject, "name": "From SSO", "email": email, "nickname": nickname}
        self.person["email_verified"] = verified

    def variables(self):
        return {
            "TREADLE_OIDC_ISSUER": self.url,
            "TREADLE_GITHUB_URL": self.url,
            **{f"TREADLE_{kind}_CLIENT_ID": CLIENT_ID for kind in ("OIDC", "GITHUB")},
            **{f"TREADLE_{kind}_CLIENT_SECRET": CLIENT_SECRET for kind in ("OIDC", "GITHUB")},
        }


class _Handler(servers.Handler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        person = server.tokens.get(self.headers.get("Authorization", "").rpartition(" ")[2])
        if url.path == "/.well-known/openid-configuration":
            names = {f"{n}_endpoint": n for n in ("token", "userinfo", "authorization")}
            urls = {key: f"{server.url}/{at}" for key, at in (names | {"jwks_uri": "keys"}).items()}
            self._reply(urls | {"issuer": server.url})
        elif url.path in ("/authorization", "/login/oauth/authorize"):
            asked, code = dict(parse_qsl(url.query)), secrets.token_hex()
            server.codes[code] = asked
            answer = urlencode({"code": code, "state": asked["state"]})
            self._reply({}, 302, Location=f"{asked['redirect_uri']}?{answer}")
        elif person and url.path == "/userinfo":
            self._reply(person)
        elif person and url.path == "/api/v3/user":
            self._reply({"id": int(person["sub"]), "login": "from-github", "email": None})
        elif person and url.path == "/api/v3/user/emails":
            address = {"email": person["email"], "verified": person["email_verified"]}
            self._reply([address | {"primary": True}])
        else:
            self._reply({}, 404)

    def do_POST(self):
        server = self.server
        given = dict(parse_qsl(self.read_body().decode()))
        asked = server.codes.pop(given["code"], {})
        proof = hashlib.sha256(given.get("code_verifier", "").encode()).digest()
        challenge = base64.urlsafe_b64encode(proof).decode().rstrip("=")
        if (
            given["client_secret"] != CLIENT_SECRET
            or given["redirect_uri"] != asked.get("redirect_uri")
            or (self.path == "/token" and challenge != asked.get("code_challenge"))
        ):
            return self._reply({"error": "invalid_grant"}, 400)
        token = secrets.token_hex()
        server.tokens[token] = server.person
        claims = {"iss": server.url, "aud": server.audience, "exp": int(time.time()) + 600}
        identity = jwt.encode(server.person | claims, CLIENT_SECRET)
        return self._reply({"access_token": token, "id_token": identity})

    def _reply(self, data, status=200, **headers):
        self.reply(
            status, headers | {"Content-Type": "application/json"}, json.dumps(data).encode()
        )
