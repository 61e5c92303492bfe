"""Being told to stop while a bench may have RF on. Each block puts the handlers back at its end."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

_STOPS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]


def stopping_cleanly() -> AbstractContextManager[None]:
    """In this block, a signal that would kill the process acts as Ctrl-C, so that cleanup runs."""
    fatal = [number for number in _STOPS if signal.getsignal(number) == signal.SIG_DFL]
    return _handling(fatal, signal.default_int_handler)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """In this block, signals to stop wait. If it ends without an error, the first is delivered."""
    arrived: list[int] = []
    with _handling(_STOPS, lambda number, frame: arrived.append(number)):
        yield
    if arrived:
        signal.raise_signal(arrived[0])


@contextmanager
def _handling(numbers: Iterable[int], handler: Callable[[int, Any], object]) -> Iterator[None]:
    with ExitStack() as stack:
        # Only the main thread gets signals, or may set their handlers.
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
