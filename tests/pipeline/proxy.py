"""A loopback HTTP proxy in front of the test's S3 server, which counts requests and spoils chosen ones."""

import http.client
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path))
        fault = self.server.spoil(self.command, self.path)
        if fault == "drop":
            self.close_connection = True
        elif fault == "503":
            error = b"<Error><Code>ServiceUnavailable</Code><Message>Injected</Message></Error>"
            self.answer(503, [("Content-Length", str(len(error)))], b"" if self.command == "HEAD" else error)
        else:
            with closing(http.client.HTTPConnection("127.0.0.1", self.server.upstream)) as upstream:
                headers = {name: value for name, value in self.headers.items() if name != "Expect"}
                upstream.request(self.command, self.path, body, headers)
                response = upstream.getresponse()
                data = response.read()
            headers = [pair for pair in response.getheaders() if pair[0] not in ("Transfer-Encoding", "Connection")]
            if not response.getheader("Content-Length"):
                headers.append(("Content-Length", str(len(data))))
            self.answer(response.status, headers, data[: len(data) // 2] if fault == "cut" else data)
            self.close_connection = fault == "cut"

    do_GET = do_PUT = do_HEAD = do_POST = do_DELETE = forward

    def answer(self, status, headers, body):
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def handle(self):
        with suppress(ConnectionError):  # tests kill clients
            super().handle()


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # workers open many connections at once


@contextmanager
def proxy(port, spoil=lambda method, path: None):
    """`spoil` may answer "503", "drop" or "cut"."""
    with Server(("127.0.0.1", 0), Handler) as server:
        server.upstream, server.spoil, server.requests = port, spoil, []
        server.variables = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}"}
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
