"""LFS files in test repositories, and a server for them. Neither needs git-lfs."""

import hashlib
import json

from tests.support.git import commit

ATTRIBUTES = "*.bin filter=lfs diff=lfs merge=lfs -text\n"


def oid(content):
    return hashlib.sha256(content).hexdigest()


def pointer(content):
    version = "version https://git-lfs.github.com/spec/v1"
    return f"{version}\noid sha256:{oid(content)}\nsize {len(content)}\n"


def stored(repository, name):
    return repository / ".git/lfs/objects" / name[:2] / name[2:4] / name


def commit_lfs(repository, files):
    for content in files.values():
        stored(repository, oid(content)).parent.mkdir(parents=True, exist_ok=True)
        stored(repository, oid(content)).write_bytes(content)
    pointers = {name: pointer(content) for name, content in files.items()}
    return commit(repository, {".gitattributes": ATTRIBUTES} | pointers)


def serve_lfs(server, repository, objects_at=None, lends_header=False):
    """Adds the batch API to a GitServer. Without a token, a server gives to anyone."""

    class Handler(server.RequestHandlerClass):
        def _backend(self):
            if self.path.endswith(f"/{repository.name}.git/info/lfs/objects/batch"):
                asked = json.loads(self.read_body())
                # To a client that signed in over SSH, a forge hands the header for each download.
                header = {"Authorization": self.headers["Authorization"]} if lends_header else None
                offers = [offer(each, header) for each in asked["objects"]]
                body = json.dumps({"objects": offers}).encode()
            elif self.path.startswith("/content/"):
                body = stored(repository, self.path[9:].removesuffix("?signed=a%2Fb")).read_bytes()
            else:
                return super()._backend()
            return b"Status: 200\r\n\r\n" + body

    def offer(asked, header):
        if not stored(repository, asked["oid"]).exists():
            return asked | {"error": {"code": 404, "message": "Object does not exist"}}
        href = f"{objects_at or server.url}/content/{asked['oid']}?signed=a%2Fb"
        return asked | {"actions": {"download": {"href": href, "header": header}}}

    server.RequestHandlerClass = Handler
