"""Imported by a worker, kills the process that starts a run, as the OOM killer would."""

import os
import signal

from celery.signals import task_prerun


@task_prerun.connect
def _kill_process(task, **_):
    if task.name == "evaluation.divide_run":
        os.kill(os.getpid(), signal.SIGKILL)
