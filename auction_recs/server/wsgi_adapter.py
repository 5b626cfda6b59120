"""Converts between granian's RSGI scope, buffered messages and Django's WSGI application."""

from contextlib import closing
from typing import Any

from django.core.handlers.wsgi import WSGIHandler
from granian.rsgi import Scope

from auction_recs.server.messages import Body, Environ, Request, Response
from recommender.services.runtime.process import defer_impressions


def build_environ(scope: Scope, body_size: int) -> Environ:
    """Return the WSGI variables of `scope`, all strings. The body is already decoded and sized."""
    server_name, _, server_port = scope.server.rpartition(":")
    environ = {
        "REQUEST_METHOD": scope.method,
        "SCRIPT_NAME": "",
        "PATH_INFO": scope.path.encode().decode("latin-1"),
        "QUERY_STRING": scope.query_string.encode().decode("latin-1"),
        "CONTENT_LENGTH": str(body_size),
        "SERVER_NAME": server_name,
        "SERVER_PORT": server_port,
        "SERVER_PROTOCOL": f"HTTP/{scope.http_version}",
        "REMOTE_ADDR": scope.client.rpartition(":")[0].strip("[]"),
        "wsgi.url_scheme": scope.scheme,
    }
    for name, value in scope.headers.items():
        if "_" in name:
            continue  # X_Forwarded_Proto would pass a proxy, and become X-Forwarded-Proto here
        key = "CONTENT_TYPE" if name == "content-type" else f"HTTP_{name.upper().replace('-', '_')}"
        separator = "; " if name == "cookie" else ","
        environ[key] = environ[key] + separator + value if key in environ else value
    if scope.authority:  # HTTP/2 has no Host header
        environ["HTTP_HOST"] = scope.authority
    return environ


def call_application(application: WSGIHandler, request: Request) -> Response:
    """Run `request` on this thread. The caller logs the response's impressions."""
    response_headers: list[tuple[str, str]] = []

    def start_response(_status: str, headers: list[tuple[str, str]], *_: Any) -> Any:
        response_headers.extend(headers)

    request.body.file.seek(0)
    request.environ["wsgi.input"] = request.body.file
    with (
        defer_impressions() as impressions,
        closing(application(request.environ, start_response)) as result,
    ):
        chunks: Any = result
        if result.streaming:
            body = Body()
            for chunk in chunks:
                body.append(chunk)
        else:
            body = Body(b"".join(chunks))
    if request.environ["REQUEST_METHOD"] == "HEAD":
        impressions.clear()
    return Response(result.status_code, response_headers, body, impressions)
