from agent_worker.attachments import MAX_BYTES, MAX_PER_MESSAGE, Attacher
from agent_worker.lib.masking import Masker
from agent_worker.lib.stop import Stop
from agent_worker.tools import ToolContext
from tests.support.agent import bash
from tests.support.model import PNG

SECRET = "sk-live-0123456789"
FILES = f"""
tee a.png '/tmp/é b.png' ~/home.png >/tmp/after.png
echo TOKEN=1 >.env
printf 'caf\\351 {SECRET}' >/tmp/log.txt
printf {SECRET} | sed 's/./&\\x00/g' >/tmp/wide.txt
echo '<svg/>' >/tmp/logo.svg
truncate -s {MAX_BYTES + 1} /tmp/huge.bin
mkfifo /tmp/pipe.png
"""
MESSAGE = """
![after](/tmp/after.png) ![again](/tmp/after.png) ![](a.png) [it](<file:///tmp/é b.png>) ![x][home]
[log](sandbox:/tmp/log.txt) [wide](/tmp/wide.txt) ![logo](/tmp/logo.svg) [huge](/tmp/huge.bin)
![pipe](/tmp/pipe.png) ![gone](/tmp/gone.png)

Not these: ![env](.env) [env](/tmp/../workspace/.env) [line](/tmp/log.txt:3)
`![code](/tmp/code.png)` ![remote](https://pictures.test/a.png) ![remote](//pictures.test/a.png)

[home]: ~/home.png
"""


def test_pictures_and_scratch_files_are_fetched_masked_and_bounded(sandbox):
    bash(sandbox, FILES, PNG)
    kept = []
    context = ToolContext(sandbox, Masker([("key", SECRET)]), Stop())
    attach = Attacher(context, lambda data: kept.append(data) or str(len(kept) - 1))

    found = [(a.name, a.is_image, a.problem or kept[int(a.id)]) for a in attach(MESSAGE)]

    assert found == [
        *((name, True, PNG) for name in ("after.png", "a.png", "é b.png", "home.png")),
        ("log.txt", False, b"caf\xe9 [secret: key]"),
        ("wide.txt", False, "it holds the secret key"),
        ("logo.svg", False, b"<svg/>\n"),
        ("huge.bin", False, "it is larger than 8 MB"),
        ("pipe.png", False, "there is no such file"),
        ("gone.png", False, "there is no such file"),
    ]
    many = attach(" ".join(f"![](/tmp/{n}.png)" for n in range(MAX_PER_MESSAGE + 1)))
    assert many[-1].problem == "a message can have only 20 files"
