"""The plain WSGI application, run by the command that release 0.1.0 documented."""

import shlex
import sys

import requests

from auction_recs.embedded.programs import find_available_port
from auction_recs.embedded.supervised_process import Program
from auction_recs.embedded.supervisor import fetch_http_status
from recommender.models import Impression
from tests.support.api import ApiClient, seed_catalogue
from tests.support.processes import LOOPBACK, run_program
from tests.support.raw_http import assert_streamed_bodies_are_read
from tests.support.waiting import wait_until

COMMAND = "granian --interface wsgi --blocking-threads 1 auction_recs.wsgi:application"


def test_granian_serves_the_wsgi_application(transactional_db, tmp_path):
    port = find_available_port(LOOPBACK, 0)
    command = [sys.executable, "-m", *shlex.split(COMMAND), f"--port={port}"]
    program = Program("web", command, log_path=str(tmp_path / "web.log"))
    with run_program(program, lambda: fetch_http_status(LOOPBACK, port, "/healthz"), {}):
        api = ApiClient(f"http://{LOOPBACK}:{port}")
        seed_catalogue(api)
        wait_until(Impression.objects.filter(pk=api.get()["request_id"]).exists)
        assert requests.get(f"{api.url}/healthz", headers={"Host": "10.1.2.3"}, timeout=60).ok
        assert_streamed_bodies_are_read(api)
