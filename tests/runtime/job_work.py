"""What the jobs of test_jobs.py do, where a worker process can import it."""

import os

from tests.helpers import wait_until


def say(text, device):
    print(text, "on", device)
    return os.getpid()


def mark_and_wait(mark, awaited, _device):
    mark.touch()
    wait_until(awaited.exists)


def fail_after(awaited, _device):
    wait_until(awaited.exists)
    raise ValueError("no good")


def kill_self(number, _device):
    os.kill(os.getpid(), number)
