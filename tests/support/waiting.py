import time


def wait_until(condition, timeout=90):
    """Poll `condition` and return its first truthy value. Fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"condition was still false after {timeout} s"
        time.sleep(0.05)
    return result
