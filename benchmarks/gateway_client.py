"""Prints the milliseconds to the first byte of each answer's body, on one connection. gateway.py runs it.

Usage: gateway_client.py PORT TOKEN MODEL CALLS REQUEST-KILOBYTES ANSWER-MEGABYTES
"""

import http.client
import json
import sys
import time

port, token, model, calls, kilobytes, megabytes = sys.argv[1:]
# A conversation of about a kilobyte for each turn.
turn = [
    {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "Bash", "input": {"command": "ls"}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "a line\n" * 100}]},
]
request = {"model": model, "max_tokens": 100, "messages": turn * int(kilobytes), "megabytes": int(megabytes)}
body = json.dumps(request).encode()
connection = http.client.HTTPConnection("127.0.0.1", int(port))
for _ in range(int(calls)):
    started = time.perf_counter()
    connection.request("POST", "/v1/messages", body, {"x-api-key": token})
    answer = connection.getresponse()
    answer.read(1)
    print(1000 * (time.perf_counter() - started))
    if answer.status != 200:
        sys.exit(f"status {answer.status}")
    while answer.read(2**16):
        pass
    time.sleep(0.01)  # an agent does not ask again before the last call is on record
