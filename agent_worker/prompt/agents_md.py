"""Reads the repository's AGENTS.md files, from inside the sandbox."""

from agent_worker.sandbox.protocol import Command, Sandbox

MAX_BYTES = 32_768
MAX_LISTED = 50

_READ = f"""
for name in AGENTS.override.md AGENTS.md; do
    if [ -f "$name" ] && grep -q '[^[:space:]]' "$name"; then
        head -c {MAX_BYTES + 1} "$name"
        break
    fi
done 2>/dev/null
printf '\\0treadle\\0'
git ls-files -z -- '*/AGENTS.md' '*/AGENTS.override.md' 2>/dev/null
"""


def read_agents_md(sandbox: Sandbox) -> str:
    """The root's file, and the names of those below it, which the model reads when it needs to."""
    output = sandbox.run(Command(["sh", "-c", _READ], timeout=30)).head
    content, _, listing = output.partition(b"\0treadle\0")
    # Windows editors save as UTF-16, or as UTF-8 behind a byte-order mark.
    encoding = "utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    parts = [content[:MAX_BYTES].decode(encoding, "replace").replace("\r\n", "\n").strip()]
    if len(content) > MAX_BYTES:
        parts.append(f"[Cut at {MAX_BYTES} bytes. Read the file for the rest.]")
    if nested := listing.decode(errors="replace").split("\0")[:-1][:MAX_LISTED]:
        parts.append("These govern their own folders:\n" + "\n".join(f"- {p}" for p in nested))
    return "\n\n".join(filter(None, parts))
