import pytest
from django.http import HttpResponse
from django.urls import path
from rest_framework.decorators import api_view
from rest_framework.response import Response


def report_session(request):
    return HttpResponse(str(hasattr(request, "session")))


@api_view(["GET"])
def return_secret(request):
    return Response("secret")


urlpatterns = [
    path("api/v1/session", report_session),
    path("session", report_session),
    path("api/v1/unguarded", return_secret),
]


@pytest.fixture
def probe_urls(settings):
    settings.ROOT_URLCONF = __name__


def test_api_calls_skip_the_browser_middleware_but_keep_security_headers(probe_urls, client):
    response = client.get("/api/v1/session")
    assert response.text == "False"
    assert response["X-Content-Type-Options"] == "nosniff"
    assert client.get("/session").text == "True"


def test_api_view_that_names_no_permission_refuses_everyone(probe_urls, client):
    assert client.get("/api/v1/unguarded").status_code == 403


def test_unknown_api_path_is_not_found(client):
    assert client.get("/api/v1/absent").status_code == 404


def test_unknown_host_is_refused(probe_urls, client):
    assert client.get("/api/v1/session", headers={"Host": "other.example"}).status_code == 400


def test_operator_signs_in_with_every_asset_served_locally(web_server, page, admin_user):
    responses = []
    page.on("response", lambda response: responses.append((response.url, response.status)))
    page.goto(f"{web_server}/admin/")
    page.fill("[name=username]", "admin")
    page.fill("[name=password]", "password")
    page.press("[name=password]", "Enter")
    page.wait_for_url(f"{web_server}/admin/")
    assert any("/static/" in url for url, _ in responses)
    assert [r for r in responses if r[1] >= 400 or not r[0].startswith(web_server)] == []
