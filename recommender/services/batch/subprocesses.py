"""Extra processes on the command's node, which share a job's shards without a broker."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from recommender.models import BatchJob

_MIN_USERS_PER_PROCESS = 2000  # fewer take less time than a process needs to start


@contextmanager
def run_subprocesses(job: BatchJob, max_count: int) -> Iterator[None]:
    """Run up to `max_count` processes of `join_batch` for `job` until the block ends.

    If the caller is killed, each exits after its shard.
    """
    count = min(max_count, (job.user_count - job.done_count) // _MIN_USERS_PER_PROCESS - 1)
    command = [sys.executable, "-P", "-m", "django", "join_batch", str(job.pk)]
    environment = os.environ | {"AUCTION_RECS_AUTO_MIGRATE": "false"}
    with ExitStack() as stack:
        for _ in range(count):
            # In its own process group, so that Ctrl-C prints no traceback for it.
            process = subprocess.Popen(command, env=environment, process_group=0)
            stack.enter_context(process)
            stack.callback(process.kill)
        yield
