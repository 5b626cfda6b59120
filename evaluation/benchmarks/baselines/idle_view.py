"""Runs `serve` with this script's arguments, plus a trivial view as the throughput baseline."""

import sys

import django
from django.core.management import call_command
from django.db import connection
from django.urls import get_resolver, path

django.setup()

from rest_framework.request import Request  # noqa: E402 (needs Django set up)
from rest_framework.response import Response  # noqa: E402
from rest_framework.views import APIView  # noqa: E402


class IdleView(APIView):
    """A default DRF view that runs the cheapest possible query."""

    permission_classes = ()
    scopes = {"GET": "read"}  # makes the server run it in the same processes and pool as lists

    def get(self, request: Request) -> Response:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
        return Response({})


if __name__ == "__main__":
    # Under the API's prefix, so that it skips the browser-only middleware as list requests do.
    get_resolver().url_patterns.insert(0, path("api/v1/nothing", IdleView.as_view()))
    call_command("serve", *sys.argv[1:])
