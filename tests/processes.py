"""Assertions about operating-system processes."""

import psutil

from tests.helpers import wait_until


def assert_processes_exit(processes):
    def has_exited(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert processes
    wait_until(lambda: all(map(has_exited, processes)), timeout=10)
