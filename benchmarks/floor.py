"""The least that an agent can do: no sandbox, nothing stored. Takes the endpoint's URL."""

import http.client
import json
import subprocess
import sys
from urllib.parse import urlsplit

url = urlsplit(sys.argv[1])
connection = http.client.HTTPConnection(url.netloc)
parameters = {"type": "object", "properties": {"command": {"type": "array"}}}
tools = [{"type": "function", "name": "shell", "parameters": parameters}]
history = [{"type": "message", "role": "user", "content": "Go"}]
request = {"model": "bench", "store": False, "stream": True, "tools": tools, "input": history}

while True:
    connection.request("POST", f"{url.path}/responses", json.dumps(request).encode())
    lines = connection.getresponse().read().splitlines()
    events = [json.loads(line[5:]) for line in lines if line.startswith(b"data:")]
    history += events[-1]["response"]["output"]
    if (call := history[-1])["type"] != "function_call":
        break
    argv = json.loads(call["arguments"])["command"]
    output = subprocess.run(argv, capture_output=True, text=True).stdout
    history.append({"type": "function_call_output", "call_id": call["call_id"], "output": output})
