"""An OpenAI-compatible server that plays a script. The only part of the tests that is not real."""

import json
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    body: dict
    headers: dict
    path: str
    at: float = field(default_factory=time.monotonic)
    answered: bool = False

    @property
    def text(self):
        if "input" in self.body:
            return "\n".join(self.body["input"])
        return "\n".join(message["content"] for message in self.body["messages"])

    @property
    def role(self):
        if self.path.endswith("/embeddings"):
            return "embedding"
        system = self.body["messages"][0]["content"]
        marks = {"reflects": "reflector", "write tests": "tests", "strict judge": "judge"}
        marks |= {"distil a lesson": "distiller", "merge related lessons": "compactor"}
        return next((role for mark, role in marks.items() if mark in system), "actor")

    @property
    def turn(self):
        return sum(message["role"] == "assistant" for message in self.body["messages"])

    @property
    def last(self):
        return self.body["messages"][-1]["content"]

    @property
    def is_repair(self):
        return "Feedback on your last attempt" in self.text


@dataclass
class Text:
    content: str | None
    finish_reason: str = "stop"
    usage: bool = True
    tool_calls: tuple = ()
    """Each is a name, and its arguments as text."""


@dataclass
class Failure:
    status: int
    message: str = "it went wrong"
    code: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    body: bytes
    content_type: str = "application/json"
    status: int = 200
    headers: dict = field(default_factory=dict)


DROP, HANG, DRIP = "<drop the connection>", "<never answer>", "<send spaces for ever>"


def fenced(code):
    return f"Here it is:\n```python\n{code}\n```"


def as_json(body, status=200, headers=None):
    return Raw(json.dumps(body).encode(), status=status, headers=headers or {})


def completion(usage=None, finish_reason="stop", choice=None, **message):
    """A reply's body, with any fields in its message and its choice."""
    message = {"role": "assistant", "content": None} | message
    first = {"index": 0, "message": message, "finish_reason": finish_reason} | (choice or {})
    usage = usage or {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    return {"id": "scripted", "model": "served", "choices": [first], "usage": usage}


def embeddings(request, vector_of):
    data = [
        {"index": at, "embedding": vector_of(it)} for at, it in enumerate(request.body["input"])
    ]
    usage = {"prompt_tokens": 7, "total_tokens": 7}
    return Raw(json.dumps({"data": data, "model": "embedder", "usage": usage}).encode())


class ModelServer(ThreadingHTTPServer):
    """`script(request)` returns the reply's text, or one of the things above."""

    request_queue_size = 512

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.requests = []
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def of(self, role):
        return [request for request in self.requests if request.role == role]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(body, headers, self.path)
        self.server.requests.append(request)
        reply = self.server.script(request)
        if reply in (DROP, HANG, DRIP):
            self._stall(reply)
        elif isinstance(reply, Failure):
            error = {"message": reply.message, "type": "invalid_request_error", "code": reply.code}
            self._send(reply.status, Raw(json.dumps({"error": error}).encode()), reply.headers)
        elif isinstance(reply, Raw):
            self._send(reply.status, reply, reply.headers)
        else:
            self._send(200, _completion(body, Text(reply) if isinstance(reply, str) else reply))
            request.answered = True

    def _stall(self, how):
        self.close_connection = True
        if how == HANG:
            self.server.closing.wait()
        elif how == DRIP:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n\r\n")
            while not self.server.closing.wait(0.1):
                self.wfile.write(b" ")

    def _send(self, status, raw, headers=None):
        self.send_response(status)
        own = {"Content-Type": raw.content_type, "Content-Length": len(raw.body)}
        for name, value in (own | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(raw.body)


def _completion(body, text):
    message = {"role": "assistant", "content": text.content}
    if text.tool_calls:
        message["tool_calls"] = [
            {"id": f"c{n}", "type": "function", "function": {"name": name, "arguments": arguments}}
            for n, (name, arguments) in enumerate(text.tool_calls)
        ]
    reply = {
        "id": "scripted",
        "object": "chat.completion",
        "created": 0,
        "model": f"{body['model']}-served",
        "choices": [{"index": 0, "message": message, "finish_reason": text.finish_reason}],
    }
    if text.usage:
        reply["usage"] = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    return Raw(json.dumps(reply).encode())
