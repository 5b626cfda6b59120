"""A minimal S3-compatible store on loopback, which keeps objects on disk and can fail on demand.

Like several real ones, it refuses the checksums that boto3 sends by default.
"""

import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlsplit

_CHUNK_BYTES = 2**16
FAILURES = {"503": (503, "ServiceUnavailable"), "credentials": (403, "InvalidAccessKeyId")}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle_request(self):
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query, keep_blank_values=True))
        self.object_path = self.server.directory / quote(unquote(url.path).split("/", 2)[-1], "")
        self.close_connection = True
        if self.server.failure == "timeout":
            self.rfile.read()  # until the client gives up
        elif self.server.failure:
            self.send_s3_error(*FAILURES[self.server.failure])
        elif any("checksum" in name.lower() for name in self.headers):
            self.send_s3_error(501, "NotImplemented")
        elif "prefix" in self.query:
            self.list_objects()
        else:
            getattr(self, f"handle_{self.command.lower()}")()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_request  # noqa: N815

    def list_objects(self):
        prefix = self.query["prefix"]
        keys = [unquote(path.name) for path in self.server.directory.iterdir()]
        names = [key.removeprefix(prefix).partition("/") for key in keys if key.startswith(prefix)]
        entries = {
            f"<CommonPrefixes><Prefix>{prefix}{name}/</Prefix></CommonPrefixes>"
            if separator
            else f"<Contents><Key>{prefix}{name}</Key></Contents>"
            for name, separator, _ in names
        }
        self.send_body(f"<ListBucketResult>{''.join(entries)}</ListBucketResult>")

    def handle_get(self):
        if not self.object_path.exists():
            self.send_s3_error(404, "NoSuchKey")
            return
        size = self.object_path.stat().st_size
        first, _, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
        start, stop = int(first), min(int(last or size) + 1, size)
        if "Range" in self.headers:
            self.send_head(206, stop - start, f"bytes {start}-{stop - 1}/{size}")
        else:
            self.send_head(200, size)
        if self.command == "GET":
            with self.object_path.open("rb") as file:
                self.connection.sendfile(file, start, stop - start)

    handle_head = handle_get

    def handle_put(self):
        part_number = self.query.get("partNumber")
        path = self.get_part_path(part_number) if part_number else self.object_path
        with path.open("wb") as file:
            remaining_bytes = int(self.headers["Content-Length"])
            while chunk := self.rfile.read(min(remaining_bytes, _CHUNK_BYTES)):
                remaining_bytes -= file.write(chunk)
        self.send_body("")

    def handle_post(self):
        if "uploadId" in self.query:
            part_count = self.rfile.read(int(self.headers["Content-Length"])).count(b"<Part>")
            with self.object_path.open("wb") as file:
                for part_path in map(self.get_part_path, range(1, part_count + 1)):
                    with part_path.open("rb") as part:
                        shutil.copyfileobj(part, file)
                    part_path.unlink()
        self.send_body("<Result><UploadId>1</UploadId></Result>")

    def handle_delete(self):
        self.object_path.unlink(missing_ok=True)
        self.send_body("", 204)

    def get_part_path(self, number):
        return self.object_path.with_name(f"part-{number}-{self.object_path.name}")

    def send_s3_error(self, status, code):
        self.send_body(f"<Error><Code>{code}</Code><Message>{code}</Message></Error>", status)

    def send_body(self, text, status=200):
        self.send_head(status, len(text))
        if self.command != "HEAD":
            self.wfile.write(text.encode())

    def send_head(self, status, length, content_range=None):
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.send_header("Connection", "close")
        self.send_header("ETag", '"1"')
        if content_range:
            self.send_header("Content-Range", content_range)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def run_s3_server(directory):
    """Yield the server. Set its `failure` to "timeout" or a key of FAILURES, and back to None."""
    directory.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.directory = directory
        server.failure = None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
