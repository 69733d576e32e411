"""Puts off Ctrl-C and SIGTERM for a few seconds, in which capture keeps what is ready."""

import math
import signal
import threading
import time
from typing import Any, Self

_REPEAT_AFTER_S = 1.0  # `timeout` and its like send one signal twice


class Interruption:
    """Notes the first signal, for the work to ask about. A later one raises KeyboardInterrupt at once."""

    def __init__(self) -> None:
        self._signal: int | None = None
        self._time = math.inf
        self._earlier: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # the only one that gets signals
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._earlier[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)
        if self._signal and self._earlier[self._signal] == signal.SIG_DFL:  # the caller expects to die of it
            signal.raise_signal(self._signal)

    def _note(self, number: int, _: object) -> None:
        if self.is_older_than(_REPEAT_AFTER_S):
            raise KeyboardInterrupt
        if not self.has_come:
            self._signal, self._time = number, time.monotonic()

    @property
    def has_come(self) -> bool:
        return self._signal is not None

    def is_older_than(self, seconds: float) -> bool:
        return time.monotonic() - self._time > seconds
