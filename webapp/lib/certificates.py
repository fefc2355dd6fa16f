"""A company's certificate authority, trusted by every call that this process makes."""

import os
import ssl
from pathlib import Path

import certifi
from django.core.exceptions import ImproperlyConfigured

from agent_worker.lib.files import write_atomically


def trust(authority: Path, bundle: Path) -> None:
    """Writes the system's authorities and this one to `bundle`, and has every library use it."""
    try:
        added = authority.read_text("utf-8").strip()
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(authority)
    except (OSError, UnicodeError) as error:
        raise ImproperlyConfigured(
            f"TREADLE_CA_FILE must be a readable file of PEM certificates: {error}"
        ) from None
    text = Path(ssl.get_default_verify_paths().cafile or certifi.where()).read_text("utf-8")
    if added not in text:  # In a child process, it is.
        text = f"{text}\n{added}\n"
    # Only if it has changed, so that commands still start on a full disk.
    if not bundle.exists() or bundle.read_text("utf-8") != text:
        write_atomically(bundle, text)
    for name in ("SSL_CERT_FILE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE"):
        os.environ[name] = str(bundle)
