"""Names the version of the static files, so that browsers can keep them until they change."""

import hashlib
from pathlib import Path


def version_of(folder: Path) -> str:
    """Returns a digest of the files, which is the same on every host that has this release."""
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:10]
