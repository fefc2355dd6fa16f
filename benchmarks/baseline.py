"""The baseline: the least that an agent can do, with no sandbox or storage.

It takes a URL and a protocol.
"""

import http.client
import json
import subprocess
import sys
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]
SHELL = {"name": "shell", "description": "Runs a command."}
SCHEMA = {"type": "object", "properties": {"command": {"type": "array"}}}


def run(arguments: str) -> str:
    return subprocess.run(json.loads(arguments)["command"], capture_output=True, text=True).stdout


def events(reply: bytes) -> Iterator[Json]:
    return (json.loads(line[5:]) for line in reply.splitlines() if line.startswith(b"data: {"))


# Each of these runs a reply's call and returns what the history gains, or nothing at the end.


def responses(reply: bytes) -> list[Json]:
    new = json.loads(reply.rpartition(b"\ndata:")[2])["response"]["output"]
    if (call := new[-1])["type"] != "function_call":
        return []
    output = run(call["arguments"])
    return [*new, {"type": "function_call_output", "call_id": call["call_id"], "output": output}]


def messages(reply: bytes) -> list[Json]:
    blocks: list[Json] = []
    for event in events(reply):
        if "content_block" in event:
            blocks.append(event["content_block"])
        elif event["type"] == "content_block_delta":
            del event["delta"]["type"]
            for name, text in event["delta"].items():
                blocks[-1][name] = blocks[-1].get(name, "") + text
    if (call := blocks[-1])["type"] != "tool_use":
        return []
    call["input"] = json.loads(arguments := call.pop("partial_json"))
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": run(arguments)}
    return [{"role": "assistant", "content": blocks}, {"role": "user", "content": [result]}]


def chat(reply: bytes) -> list[Json]:
    deltas = (choice["delta"] for event in events(reply) for choice in event["choices"])
    if not (pieces := [piece for delta in deltas for piece in delta.get("tool_calls", ())]):
        return []
    call, arguments = pieces[0], "".join(piece["function"]["arguments"] for piece in pieces)
    call["function"]["arguments"] = arguments
    result = {"role": "tool", "tool_call_id": call["id"], "content": run(arguments)}
    return [{"role": "assistant", "content": None, "tool_calls": [call]}, result]


url, protocol = urlsplit(sys.argv[1]), sys.argv[2]
function = SHELL | {"parameters": SCHEMA}
fields: Json = {"model": "bench", "stream": True}
task = [{"role": "user", "content": "Go"}]
if protocol == "responses":
    path, step = "responses", responses
    fields |= {"store": False, "tools": [{"type": "function", **function}], "input": task}
elif protocol == "messages":
    path, step = "messages", messages
    fields |= {"max_tokens": 1000, "tools": [SHELL | {"input_schema": SCHEMA}], "messages": task}
else:
    path, step = "chat/completions", chat
    fields |= {"tools": [{"type": "function", "function": function}], "messages": task}

connection = http.client.HTTPConnection(url.netloc)
request = bytearray(json.dumps(fields).encode())
while True:
    connection.request("POST", f"{url.path}/{path}", request, {"anthropic-version": "2023-06-01"})
    if not (new := step(connection.getresponse().read())):
        break
    request[-2:] = f", {json.dumps(new)[1:]}}}".encode()  # Each item is encoded once.
