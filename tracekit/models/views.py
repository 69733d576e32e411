"""What a plug-in sees of its SM. Plug-ins only read these, except where noted."""

from typing import Annotated, get_args

from tracekit.gpus.schema import MAX_BLOCKS, MAX_WARPS, Unit
from tracekit.native import Array, Byte

Integers = Array[int]
UNITS: tuple[str, ...] = get_args(Unit)
NOTES = 16


class Warp:
    resident: bool
    at_barrier: bool
    waits_for_memory: bool  # its next instruction needs, or needed, the result of a global or local load
    next_is_memory: bool  # its next instruction accesses global or local memory
    unit: Byte  # index in UNITS of the unit that its next instruction needs
    lanes: Byte  # that run its next instruction
    age: int  # rank in launch order on this SM: lower is older, and a new warp in the slot has a new one
    block: int  # slot in `Sm.blocks`
    pc: int  # of its next instruction
    issued: int  # instructions so far
    loads: int  # load instructions with a request outstanding
    note: int  # any model of this SM may set it; 0 when the warp starts


class Block:
    index: int  # linear index in the grid
    warps: int  # that have not finished
    at_barrier: int  # warps waiting at a barrier


class Sm:
    cycle: int
    index: int
    schedulers: int  # slot `w` belongs to scheduler `w % schedulers`
    slots: int  # warp slots that this kernel can fill
    mshr_entries: int  # the MSHR model's `in_use`
    warps: Annotated[Array[Warp], MAX_WARPS]
    blocks: Annotated[Array[Block], MAX_BLOCKS]
    notes: Annotated[Array[int], NOTES]  # any model of this SM may set them; 0 when the kernel starts


class Request:
    """The part of one load instruction that falls in one 128-byte line and that L1 cannot serve yet."""

    warp: int
    line: int  # byte address // 128
    sectors: int  # bit mask of its four 32-byte sectors
    first: bool  # no earlier request of this instruction has been admitted
    in_flight: bool  # L1 is already waiting for these sectors, so it adds no traffic
    entry: int  # the MSHR model may set this in `admit`, and finds it again in `on_fill`
    bypass: bool  # `admit` may set this, so that the data takes no line of L1
    merge: bool  # `admit` may set this, so that it shares the data of other such requests for its line
    delay: int  # `admit` may set this, so that the data arrives that many cycles later
