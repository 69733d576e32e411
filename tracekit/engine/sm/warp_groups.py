"""A warp's share of warp-group matrix products. They queue for the tensor core, and the warp runs on."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from tracekit.engine.constants import TICK_BITS
from tracekit.engine.sm.accounting import DEPENDENCY
from tracekit.engine.sm.op import Op
from tracekit.engine.sm.scheduler import scheduler_of
from tracekit.engine.sm.scoreboard import CAUSE_BITS
from tracekit.native import Array, inline

if TYPE_CHECKING:
    from tracekit.engine.sm.core import Sm

_RING = 16


class Products:
    commits: int
    done: Annotated[Array[int], _RING]  # when each of the latest groups ends


@inline
def begin(sm: Sm, slot: int, op: Op) -> None:
    """The product has just taken its time on the unit."""
    unit, products = sm.units[sm.unit_of[slot]], sm.warps[slot].products
    scheduler_of(sm, slot).products_end = unit.free >> TICK_BITS
    if op.argument:
        products.done[products.commits % _RING] = (unit.free >> TICK_BITS) + op.latency
        products.commits += 1


@inline
def wait(products: Products, op: Op) -> int:
    """When no more groups are pending than the instruction allows, as a scoreboard entry."""
    needed = products.commits - op.argument
    return products.done[(needed - 1) % _RING] << CAUSE_BITS | DEPENDENCY if needed > 0 else 0
