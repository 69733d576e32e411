"""The plug-in interface. `docs/plugins.md` walks through it.

A model is a class whose fields are declared with `parameter`, `state` and `counter`, and whose methods
Numba compiles: `self` is then a record of those fields. Hooks that a model leaves out cost nothing.
"""

from dataclasses import dataclass
from numbers import Real
from operator import index
from typing import Any, Literal

from tracekit.models.views import Integers, Request, Sm

NO_WARP = -1
_LONGEST_ARRAY = 1 << 18

# Answers to `Mshr.admit`. After FULL, younger waiting loads are not offered either; after WAIT they are.
ADMIT, FULL, WAIT = 0, 1, 2


@dataclass(frozen=True)
class Field:
    role: Literal["parameter", "state", "counter"]
    default: float
    meaning: str = ""
    length: int | None = None
    minimum: float | None = None
    maximum: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.default, Real):
            raise TypeError(f"a model's field holds a number, not {self.default!r}")
        if self.length is not None and not 0 < index(self.length) <= _LONGEST_ARRAY:
            raise ValueError(f"an array's length is from 1 to {_LONGEST_ARRAY:,}, not {self.length}")


def parameter(
    default: float, meaning: str = "", *, minimum: float | None = None, maximum: float | None = None
) -> Any:
    """A number that `--set` can change. It is an integer if `default` is."""
    return Field("parameter", default, meaning, None, minimum, maximum)


def state(initial: float = 0, *, length: int | None = None) -> Any:
    """A number, or an array of `length` numbers, that starts at `initial` in each kernel."""
    return Field("state", initial, length=length)


def counter(meaning: str = "") -> Any:
    """An event count. Its sum over the card appears in the results."""
    return Field("counter", 0, meaning)


class Scheduler:
    """Chooses which warp issues. Each hardware scheduler has its own instance, and hears of its own warps."""

    # Set this and return NO_WARP to sleep until that cycle; otherwise `pick` is asked at every issue slot.
    idle_until: int = state()
    index: int = state()  # which of the SM's schedulers this is

    def pick(self, sm: Sm, ready: Integers) -> int:
        """One of `ready` (slots in `sm.warps`, ascending, never empty), which then issues; or NO_WARP."""
        raise NotImplementedError

    def on_start(self, sm: Sm, warp: int) -> None:
        """A new warp has been given the slot `warp`. It may not be ready until a later cycle."""

    def on_exit(self, sm: Sm, warp: int) -> None:
        """`warp` has issued its last instruction."""

    def on_issue(self, sm: Sm, warp: int) -> None:
        """`warp` is issuing the instruction at its `pc`."""

    def on_hit(self, sm: Sm, warp: int, line: int) -> None:
        """L1 has served all that a load of `warp` needs of `line`."""

    def on_miss(self, sm: Sm, request: Request) -> None:
        """The MSHR model has admitted `request`."""

    def on_fill(self, sm: Sm, request: Request) -> None:
        """The data of `request` has arrived."""

    def on_eviction(self, sm: Sm, warp: int, line: int) -> None:
        """L1 has evicted `line`, which `warp` brought in."""

    def on_barrier(self, sm: Sm, warp: int) -> None:
        """`warp` has reached a barrier."""


class Mshr:
    """Decides how many loads may be outstanding. Each SM has its own instance."""

    in_use: int = state()  # keep this at the number of entries held; it is reported as MSHR occupancy

    def admit(self, sm: Sm, request: Request) -> int:
        """ADMIT, FULL or WAIT. A refused request is offered again once data has arrived."""
        raise NotImplementedError

    def on_fill(self, sm: Sm, request: Request) -> None:
        """The data of an admitted `request` has arrived."""

    def on_complete(self, sm: Sm, warp: int) -> None:
        """All the data of one of `warp`'s load instructions has arrived."""
