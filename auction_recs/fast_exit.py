"""Saves the second that a process spends on collecting its modules as it exits."""

import atexit
import gc


def skip_final_collection(**_: object) -> None:
    """Never call this in a process that runs a user's script.

    A file that its globals hold open would be neither flushed nor, if temporary, deleted.
    """
    atexit.register(gc.freeze)
