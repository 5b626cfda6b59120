"""The nginx configuration of docs/deployment.md, with TLS, in front of the real server."""

import re
import subprocess
from urllib.parse import urlsplit

import requests

from auction_recs.embedded.programs import find_available_port
from auction_recs.embedded.supervisor import fetch_http_status
from tests.support.api import ApiClient, seed_catalogue
from tests.support.processes import LOOPBACK, REPOSITORY_ROOT, run_web_server
from tests.support.tools import require_tool
from tests.support.waiting import wait_until

TEMPORARY_PATH_KINDS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def write_configuration(directory, port, upstream_url):
    """Write the documented block, with only its addresses and certificate paths changed."""
    page = (REPOSITORY_ROOT / "docs/deployment.md").read_text()
    block = re.search(r"```nginx\n(.*?)```", page, re.DOTALL)[1]
    for documented, actual in {
        "listen 443": f"listen {LOOPBACK}:{port}",
        "127.0.0.1:8000": urlsplit(upstream_url).netloc,
        "/etc/ssl/": f"{directory}/",
    }.items():
        assert documented in block
        block = block.replace(documented, actual)
    paths = "".join(f"{kind}_temp_path {kind};" for kind in TEMPORARY_PATH_KINDS)
    path = directory / "nginx.conf"
    path.write_text(
        "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}\n"
        f"http {{ access_log off; {paths}\n{block}}}"
    )
    return path


def create_certificate(directory):
    options = "req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout recs.key -out recs.pem"
    command = [
        require_tool("openssl"),
        *options.split(),
        "-addext",
        f"subjectAltName=IP:{LOOPBACK}",
    ]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return directory / "recs.pem"


def check_site(url):
    api = ApiClient(url)
    seed_catalogue(api)
    wait_until(lambda: api.get_item_ids(user_id="ann"))
    assert "max-age" in api.send_request("GET", "search").headers["Strict-Transport-Security"]
    # Both exceed nginx's default limits.
    assert api.request_json("POST", "events", b"[]".ljust(2 * 2**20))["accepted"] == 0
    assert api.get_item_ids(exclude="x," * 9000)
    with requests.Session() as browser:
        login_url = f"{url}/admin/login/?next=/admin/auth/user/"
        token = browser.get(login_url, timeout=60).cookies["csrftoken"]
        form = {"username": "admin", "password": "password", "csrfmiddlewaretoken": token}
        page = browser.post(login_url, form, headers={"Origin": url}, timeout=60)
        assert (page.status_code, page.url) == (200, f"{url}/admin/auth/user/")
        assert browser.get(f"{url}/static/console/console.css", timeout=60).ok


def test_api_and_admin_work_behind_nginx(transactional_db, admin_user, tmp_path, monkeypatch):
    nginx_path = require_tool("nginx")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(create_certificate(tmp_path)))
    with run_web_server(workers=1, AUCTION_RECS_TLS_PROXY="true") as upstream_url:
        port = find_available_port(LOOPBACK, 0)
        configuration_path = write_configuration(tmp_path, port, upstream_url)
        with subprocess.Popen([nginx_path, "-p", tmp_path, "-c", configuration_path]) as nginx:
            try:
                wait_until(lambda: nginx.poll() or fetch_http_status(LOOPBACK, port, "/"))
                assert nginx.poll() is None
                check_site(f"https://{LOOPBACK}:{port}")
            finally:
                nginx.terminate()
        # Without the proxy, a probe is answered, and anything else is redirected to HTTPS.
        upstream_port = urlsplit(upstream_url).port
        statuses = [
            fetch_http_status(LOOPBACK, upstream_port, path, timeout=60)
            for path in ("/readyz", "/api/v1/search")
        ]
        assert statuses == [200, 301]
