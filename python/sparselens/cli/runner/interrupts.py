"""Ctrl-C during a long call into a library, which Python would only hear afterwards."""

import os
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

_GRACE_SECONDS = 0.6
_SHOW_CURSOR = "\x1b[?25h\n"


@contextmanager
def prompt_interrupts() -> Iterator[None]:
    """End the process if it has not stopped soon after Ctrl-C. No output is ever half written."""
    heard, told = socket.socketpair()

    def watch() -> None:
        # Each byte is a signal's number, and there are none once the command has ended.
        if bytes([signal.SIGINT]) not in iter(lambda: heard.recv(1), b""):
            return heard.close()
        time.sleep(_GRACE_SECONDS)
        print(_SHOW_CURSOR if sys.stderr.isatty() else "", end="", file=sys.stderr, flush=True)
        sys.stdout.flush()
        os._exit(128 + signal.SIGINT)

    told.setblocking(False)
    earlier = signal.set_wakeup_fd(told.fileno())
    Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier)
        told.close()
