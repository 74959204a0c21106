"""A server on loopback whose answer to each request is a test's function."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODELS = {"data": [{"id": "m"}]}


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    served = 0  # Completions on this connection, before this one.

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.gets.append(self.path)
        self.server.get(self)

    def do_POST(self):
        self.is_probe = self.headers.get("X-Request-ID", "").startswith("replay-probe")
        if not self.is_probe and self.server.early and self.server.early(self):
            return
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        seen = self.server.probes if self.is_probe else self.server.requests
        seen.append({"path": self.path, "headers": self.headers, "body": self.body})
        (self.server.probe if self.is_probe else self.server.post)(self)
        self.served += 1

    def do_CONNECT(self):
        self.server.connect(self)

    @property
    def prompt(self):
        return prompt_of(self.body)

    def reply(self, status, body, headers=None):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def begin(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

    def chunk(self, content):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(content), content))

    def event(self, data):
        self.chunk(f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode())

    def token(self):
        self.event({"choices": [{"delta": {"content": "x"}}]})

    def end(self, tokens, **more):
        usage = {"prompt_tokens": len(self.prompt.split()) + 8, "completion_tokens": tokens}
        self.event({"choices": [{"delta": {}, "finish_reason": "length"}]})
        self.event({"choices": [], "usage": usage | more})
        self.event("[DONE]")
        self.chunk(b"")

    def serve(self, tokens=None, **usage):
        tokens = tokens or self.body.get("max_completion_tokens") or self.body.get("max_tokens", 5)
        self.begin()
        for _ in range(tokens):
            self.token()
        self.end(tokens, **usage)

    def hang(self):
        """Says nothing more until the client leaves."""
        self.rfile.read()
        self.close_connection = True


def prompt_of(body):
    return body["messages"][0]["content"] if "messages" in body else body["prompt"]


class Mock(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(
        self, post=Request.serve, *, get=None, probe=Request.serve, early=None, connect=None
    ):
        super().__init__(("127.0.0.1", 0), Request)
        self.post, self.probe, self.early, self.connect = post, probe, early, connect
        self.get = get or (lambda request: request.reply(200, MODELS))
        self.requests, self.probes, self.gets = [], [], []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, request, client_address):
        with suppress(ConnectionError, socket.timeout):
            super().finish_request(request, client_address)

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()
