from tests.support.git import git


def pin(parent, path, url, commit):
    """Commits a submodule without fetching it."""
    for key, value in {"path": path, "url": str(url)}.items():
        git(parent, "config", "-f", ".gitmodules", f"submodule.{path}.{key}", value)
    (parent / path).mkdir(parents=True, exist_ok=True)
    git(parent, "update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    git(parent, "add", ".gitmodules")
    git(parent, "commit", "-qm", "Pin a submodule")
    return head(parent)


def head(repository):
    return git(repository, "rev-parse", "HEAD")
