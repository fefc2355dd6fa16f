"""Plays the model. It knows only what a request says, so it believes what Treadle tells it."""

import re
import threading
import time
import uuid
from collections import Counter, deque

from agent_worker.scripted.replies import Events, Refusal, call, say, shell, stream
from agent_worker.scripted.server import ScriptedServer
from tests.support.servers import http_server

STEPS = 3
FOLLOW_UP = "Take one more step."
MARK = re.compile(r"step(\d)-(\w{32})")
# It reports to a server outside the sandbox first, so that a run counts even if its files are lost.
COMMAND = (
    "mark=step{step}-{token}; exec 3<>/dev/tcp/127.0.0.1/${{http_proxy##*:}}; "
    r"printf 'GET http://{counter}/%s HTTP/1.1\r\n\r\n' $mark >&3; read -r <&3 || exit 1; "
    "sleep 1; echo $mark >> work"
)
STALL_SECONDS = 3


class Agent:
    def __init__(self, stack):
        self.runs = []
        """The mark of each command, each time that it began."""
        self.faults = deque()
        """The faults to inject into the next requests."""
        self.injected = Counter()
        self._lock = threading.Lock()
        self._hit = set()
        self.counter = stack.enter_context(http_server(self._count))
        self.server = stack.enter_context(ScriptedServer(self._answer))

    def _count(self, request):
        self.runs.append(request.path.strip("/"))
        return b""

    def _answer(self, request):
        reply = self._reply(request) if request.get("tools") else [say("Do the work\n\nAs asked.")]
        which = (request.get("prompt_cache_key"), len(request["input"]))
        with self._lock:
            # Once a request, since a provider that fails every retry rightly fails the task.
            if not self.faults or which in self._hit:
                return reply
            self._hit.add(which)
            self.injected[fault := self.faults.popleft()] += 1
        if fault == "provider 429":
            return Refusal(429, "Slow down.", "rate_limit_exceeded", headers={"Retry-After": "1"})
        if fault == "provider 500":
            return Refusal(500, "The server had an error.")
        return Events(_unfinished(reply, STALL_SECONDS if fault == "stalled stream" else 0))

    def _reply(self, request):
        """Runs the first step that is not done, or that Treadle has named as lost."""
        if any(tool.get("name") == "report_finding" for tool in request["tools"]):
            return _review(request["input"])
        history = request["input"]
        well = {i["call_id"] for i in history if i.get("output", "").startswith("Exit code: 0")}
        calls = [i["arguments"] for i in history if "arguments" in i and i["call_id"] in well]
        told = "".join(i["content"][0]["text"] for i in history if i.get("role") == "user")
        done = {step for step, token in MARK.findall("".join(calls)) if token not in told}
        steps = STEPS + told.count(FOLLOW_UP)
        step = next((n for n in range(steps) if str(n) not in done), None)
        if step is None:
            return [say("All steps are done.")]
        return [shell(COMMAND.format(step=step, token=uuid.uuid4().hex, counter=self.counter))]


def _review(history):
    if any(each.get("output", "").startswith("Finding") for each in history):
        return [say("One finding.")]
    about = {"severity": "blocking", "title": "It does nothing", "why": "It is only a number."}
    return [call("report_finding", path="new.py", start_line=1, **about)]


def _unfinished(reply, stall):
    """Streams a whole call, which must not run, and then stops without ending the response."""
    yield from list(stream(reply))[:-1]
    time.sleep(stall)
