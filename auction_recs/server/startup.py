"""Prepares a process to serve requests, under `serve` or under any WSGI server."""

import gc
import os
import sys
from importlib import import_module

from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
from django.core.wsgi import get_wsgi_application
from django.db import connections

from auction_recs.startup_checks import check_services
from recommender.services.runtime.memory import limit_malloc_arenas

# A request releases the GIL at each query, and by default waits up to 5 ms to get it back.
_SWITCH_INTERVAL_SECONDS = 0.0003


def load_application() -> WSGIHandler:
    """Check the services, import the views and the engine, and compile the kernels."""
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "auction_recs.settings")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's retains freed memory
    limit_malloc_arenas()
    application = get_wsgi_application()
    from recommender.services.replication.precompilation import compile_kernels_in_subprocess

    check_services()
    import_module(settings.ROOT_URLCONF)
    import_module("recommender.services.replication.synchronizer")
    compile_kernels_in_subprocess()
    return application


def finish_startup() -> None:
    """Call this last before serving or forking."""
    connections.close_all()  # requests run on other threads, with their own connections
    # Exclude everything loaded so far from garbage collection, during requests and at exit.
    gc.collect()
    gc.freeze()
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
