"""A model provider on the loopback interface, which follows a script. It speaks OpenAI's and Anthropic's formats."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY_VARIABLE, KEY = "SCRIPTED_PROVIDER", "sk-scripted-4f9a1c7e2b"
INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 1000, 400, 100


@dataclass
class Answer:
    calls: list = field(default_factory=list)
    text: str | None = None
    has_usage: bool = True

    def __add__(self, other):
        return Answer(self.calls + other.calls)


@dataclass
class Failure:
    status: int
    message: str = "Something went wrong."
    headers: dict = field(default_factory=dict)


HANG_UP = object()


def call(tool, **arguments):
    return Answer([(tool, arguments)])


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.scripts, self.requests = {}, []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server_port}"

    def script(self, model, *steps):
        """What a model, named without its provider, answers next. Any other model is unknown."""
        self.scripts.setdefault(model, []).extend(steps)

    def sent_to(self, model):
        return [request for request in self.requests if request["model"] == model]

    def results(self, model):
        """What the model's tools gave it, in order."""
        seen = {
            message["tool_call_id"]: message["content"]
            for request in self.sent_to(model)
            for message in request["messages"]
            if message["role"] == "tool"
        }
        return list(seen.values())


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        key = self.headers["x-api-key"] or self.headers.get("Authorization", "").removeprefix("Bearer ")
        script = self.server.scripts.get(request["model"])
        if key != KEY:
            step = Failure(401, f"Incorrect API key provided: {key}.")
        elif script is None:
            step = Failure(404, f"The model `{request['model']}` does not exist.")
        else:
            step = script.pop(0) if script else Failure(400, "The script has ended.")
        if isinstance(step, Failure):
            self._send(
                step.status, {"type": "error", "error": {"type": "error", "message": step.message}}, step.headers
            )
        elif step is not HANG_UP:
            calls = [(f"call_{len(self.server.requests)}_{n}", *made) for n, made in enumerate(step.calls)]
            body = (_anthropic if self.path.endswith("/messages") else _openai)(request["model"], step.text, calls)
            self._send(200, {name: value for name, value in body.items() if step.has_usage or name != "usage"}, {})

    def _send(self, status, body, headers):
        content = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def _openai(model, text, calls):
    tool_calls = [
        {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for call_id, name, arguments in calls
    ]
    message = {"role": "assistant", "content": text, "tool_calls": tool_calls or None}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
        "usage": {
            "prompt_tokens": INPUT_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
        },
    }


def _anthropic(model, text, calls):
    uses = [{"type": "tool_use", "id": call_id, "name": name, "input": arguments} for call_id, name, arguments in calls]
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": uses or [{"type": "text", "text": text}],
        "stop_reason": "tool_use" if calls else "end_turn",
        # Anthropic's count of input leaves out what it read from the cache and wrote to it.
        "usage": {
            "input_tokens": INPUT_TOKENS - CACHED_TOKENS - 100,
            "cache_read_input_tokens": CACHED_TOKENS,
            "cache_creation_input_tokens": 100,
            "output_tokens": OUTPUT_TOKENS,
        },
    }
