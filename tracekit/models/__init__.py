"""Scheduler and MSHR models. A plug-in imports everything it needs from here."""

from tracekit.models.interface import ADMIT, FULL, NO_WARP, WAIT, Mshr, Scheduler, counter, parameter, state
from tracekit.models.views import UNITS, Integers, Request, Sm

__all__ = [
    "ADMIT",
    "FULL",
    "NO_WARP",
    "UNITS",
    "WAIT",
    "Integers",
    "Mshr",
    "Request",
    "Scheduler",
    "Sm",
    "counter",
    "parameter",
    "state",
]
