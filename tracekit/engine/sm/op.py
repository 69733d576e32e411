"""An instruction as the engine sees it."""

from tracekit.models import UNITS
from tracekit.native import Byte, Int32

LOAD_STORE_UNIT = UNITS.index("load_store")

# What an instruction does beyond using its unit. Those from BRANCH on never share an issue slot.
(ARITHMETIC, CONSTANT, SHARED_ACCESS, LOAD, STORE, ATOMIC, ASYNC_COMMIT, BRANCH, CLOCK, ASYNC_WAIT, FENCE,
 BARRIER_ARRIVE, BARRIER_WAIT) = range(13)  # fmt: skip


class Op:
    """An instruction, decoded for one card."""

    action: Byte
    unit: Byte
    cause: Byte  # charged to a warp that waits for its result
    width: Byte
    addresses: Byte
    accesses_memory: bool  # global or local
    cached: bool  # in L1
    local: bool
    to_shared: bool  # an async copy
    serialises: bool  # a shared atomic
    pairs_merge: bool
    reads: Byte
    writes: Byte
    late_reads: Byte  # scoreboards released once the load/store unit has read the sources
    operands: Int32  # index in `Machine.operands` of the reads, then the writes, then the late reads
    latency: Int32  # for a global or local access, only what its path adds
    issue_gap: Int32  # cycles until the warp's next issue
    unit_ticks: Int32  # for a shared access, each wavefront's
    register_ticks: Int32
    fetch_group: Int32
    argument: Int32  # a barrier's id, or the groups that an async wait leaves pending
    barrier_warps: Int32
    pc: int
