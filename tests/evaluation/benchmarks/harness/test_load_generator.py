from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from evaluation.benchmarks.harness.load_generator import HOST, generate_load

LARGE_BODY = b"x" * 300_000


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.path == "/hang-up":
            self.close_connection = True
            return
        body = LARGE_BODY if self.path == "/large" else self.path.encode()
        self.send_response({"/broken": 500, "/shed": 503}.get(self.path, 200))
        self.send_header("Retry-After", "1")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def port():
    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        Thread(target=server.serve_forever).start()
        yield server.server_port
        server.shutdown()


def encode_requests(*paths):
    return (f"GET {path} HTTP/1.1\r\n\r\n".encode() for path in paths)


@pytest.mark.parametrize("rate", [None, 200])
def test_every_request_counts_once_as_a_success_or_a_failure(port, rate):
    requests = encode_requests("/a", "/broken", "/large", "/hang-up", "/b", "/shed", "/c")
    load = generate_load(port, requests, 60, rate=rate, connection_count=2, sample_every=1)
    assert sorted(load.sampled_bodies) == [b"/a", b"/b", b"/c", LARGE_BODY]
    assert (len(load.latencies_ms), load.failure_count, load.shed_count) == (4, 3, 1)


def test_waiting_for_a_connection_counts_as_latency(port):
    load = generate_load(port, encode_requests(*["/a"] * 6), 60, rate=1e9, connection_count=1)
    assert load.latencies_ms == sorted(load.latencies_ms)  # all were scheduled at once
