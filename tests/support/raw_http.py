"""HTTP requests on bare sockets, which a test can leave unfinished or abandon."""

import socket
import subprocess
from http.client import HTTPResponse
from urllib.parse import urlsplit

from tests.support.tools import require_tool

TIMEOUT_SECONDS = 60


def start_request(api, method, path, body=b"", **headers):
    """Send a request to the server of `api`, and return the socket without awaiting a response.

    The keyword `content_length` sets the header Content-Length, and so on.
    """
    address = urlsplit(api.url)
    defaults = {"host": address.netloc, "authorization": f"Bearer {api.key}"}
    headers = defaults | {"content_length": len(body)} | headers
    lines = [f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items()]
    connection = socket.create_connection((address.hostname, address.port), TIMEOUT_SECONDS)
    connection.sendall(f"{method} {path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode() + body)
    return connection


def read_response(connection):
    """Return the response on `connection`, with its body in `content`, and close the socket."""
    with connection, HTTPResponse(connection) as response:
        response.begin()
        response.content = response.read()
        return response


def assert_streamed_bodies_are_read(api):
    """Post a body without Content-Length: chunked in HTTP/1.1, and as DATA frames in HTTP/2."""
    for protocol_option in ("--http1.1", "--http2-prior-knowledge"):
        command = [
            require_tool("curl"),
            *f"--silent --noproxy * --request POST --upload-file - {protocol_option}".split(),
            *("--header", f"Authorization: Bearer {api.key}", f"{api.url}/api/v1/categories"),
        ]
        body = b'[{"category_id": "streamed", "name": "Streamed"}]'
        output = subprocess.check_output(command, input=body, timeout=TIMEOUT_SECONDS)
        assert b'"accepted":1' in output
