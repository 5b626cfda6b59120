"""Tasks with effects that a test can observe."""

import os
from pathlib import Path

from celery import shared_task
from django.contrib.auth.models import Group

from tests.support.waiting import wait_until


@shared_task
def create_group(name):
    Group.objects.create(name=name)


@shared_task
def block_until_released(directory):
    """Append the process group id to `directory`/starts, and wait for `directory`/finish."""
    Path(directory, "worker_pid").write_text(str(os.getppid()))
    with Path(directory, "starts").open("a") as starts:
        starts.write(f"{os.getpgrp()}\n")
    wait_until(Path(directory, "finish").exists)
