"""Checks that a message to a saved task's webhook comes from someone who knows its secret."""

import base64
import binascii
import hmac
import secrets
from collections.abc import Mapping

from standardwebhooks import Webhook, WebhookVerificationError

from agent_worker.errors import TreadleError
from webapp.saved_tasks.models import Scheme

MIN_SECRET_CHARACTERS = 24
MAX_SECRET_CHARACTERS = 500
# Each holds the body's HMAC-SHA256 in hex. PagerDuty sends a list of them, each after "v1=".
HMAC_HEADERS = (
    "X-Grafana-Alerting-Signature",
    "Sentry-Hook-Signature",
    "X-PagerDuty-Signature",
    "X-Hub-Signature-256",
)


class NotAuthentic(TreadleError):
    pass


def clean_secret(scheme: Scheme, typed: str) -> str:
    """Returns the secret that a sender has made, or a new one if none is given."""
    secret = typed.strip().strip("\"'")
    if not secret:
        return "whsec_" + base64.b64encode(secrets.token_bytes(33)).decode()
    is_plain = secret.isascii() and secret.isprintable() and " " not in secret
    if not (is_plain and MIN_SECRET_CHARACTERS <= len(secret) <= MAX_SECRET_CHARACTERS):
        raise TreadleError(
            f"A secret has {MIN_SECRET_CHARACTERS} to {MAX_SECRET_CHARACTERS} ASCII characters, "
            "and no space. Leave it empty to have one made."
        )
    if scheme == Scheme.STANDARD:
        bare = secret.removeprefix("whsec_").rstrip("=")
        try:
            base64.b64decode(bare + "=" * (-len(bare) % 4), validate=True)
        except binascii.Error:
            raise TreadleError("A Standard Webhooks secret is whsec_ and then Base64.") from None
    return secret


def authenticate(scheme: str, secret: str, headers: Mapping[str, str], body: bytes) -> str:
    """Returns a digest that is the same for a repeated message. Raises NotAuthentic.

    It covers only what is signed, so a replay cannot be made to look new.
    """
    identity = body
    if scheme == Scheme.STANDARD:
        try:
            Webhook(secret).verify(body, dict(headers), json_parse=False)
        except WebhookVerificationError as error:
            raise NotAuthentic(f"This is not a valid Standard Webhooks message: {error}.") from None
        identity = headers["webhook-id"].encode()
    elif scheme == Scheme.HMAC:
        sent = [each for name in HMAC_HEADERS for each in headers.get(name, "").split(",")]
        right = _hmac(secret, body)
        if not any(_same(each.rpartition("=")[2].lower(), right) for each in sent):
            raise NotAuthentic(f"None of {', '.join(HMAC_HEADERS)} holds the body's signature.")
    else:
        kind, _, token = headers.get("Authorization", "").partition(" ")
        if kind.lower() != "bearer" or not _same(token, secret):
            raise NotAuthentic("The Authorization header must be Bearer and then the secret.")
    # Under another key than the signature's, or a stored digest would be a signature.
    return _hmac(f"receipt {secret}", identity)


def _hmac(secret: str, data: bytes) -> str:
    return hmac.new(secret.encode(), data, "sha256").hexdigest()


def _same(sent: str, right: str) -> bool:
    return hmac.compare_digest(sent.strip().encode(errors="replace"), right.encode())
