"""The records that compiled code works on.

Times are shader cycles on one clock that runs on from kernel to kernel, so that nothing in the past needs
clearing. A resource that works at a fractional rate keeps the time at which it falls free in ticks.
"""

from typing import Annotated, NamedTuple

from tracekit.gpus.schema import MAX_BLOCKS, MAX_QUEUE_ENTRIES, MAX_SCHEDULERS, MAX_WARPS
from tracekit.models import views
from tracekit.native import Array, Byte, Int32
from tracekit.results import CAUSES
from tracekit.trace.chunk import MAX_LOOP_DEPTH, WARP_SIZE

TICK_BITS = 10
TICKS = 1 << TICK_BITS
NEVER = 1 << 50

LINE_BITS, SECTOR_BITS, SECTOR_BYTES, ALL_SECTORS = 7, 5, 32, 0b1111
BARRIERS = 16
ASYNC_GROUPS = 16
# Data that one SM can have on its way. Past this, loads wait as they do for a full MSHR model.
MAX_ARRIVALS = 8192
ACTIVITY_SAMPLES = 128

UNITS = views.UNITS
LOAD_STORE_UNIT = UNITS.index("load_store")

(ISSUED, NOT_SELECTED, DEPENDENCY, SHARED_WAIT, MEMORY_WAIT, MSHR_FULL, MEMORY_QUEUE, UNIT_BUSY, AT_BARRIER,
 FETCH) = range(len(CAUSES))  # fmt: skip
# A scoreboard entry is `cycle << CAUSE_BITS | cause`, so that one maximum finds both.
CAUSE_BITS = 4
LATEST_COMPARISON = 0  # the entry that stands in for the predicates that a trace lacks

# What an instruction does beyond using its unit. Those from BRANCH on never share an issue slot.
(ARITHMETIC, CONSTANT, SHARED_ACCESS, LOAD, STORE, ATOMIC, ASYNC_COMMIT, BRANCH, CLOCK, ASYNC_WAIT, FENCE,
 BARRIER_ARRIVE, BARRIER_WAIT) = range(13)  # fmt: skip

RUNNING, FINISHED, NEEDS_BLOCKS, DEADLOCK, BAD_PICK, BAD_ANSWER = range(6)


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


class Profile:
    """What happened at one instruction."""

    executed: int
    lanes: int
    cycles: Annotated[Array[int], len(CAUSES)]


class Step:
    kind: Byte
    inferred: bool
    first: Int32
    count: Int32
    mask: Annotated[int, "u4"]
    active: Annotated[int, "u4"]


class Access:
    base: int
    strides: Annotated[Array[int], MAX_LOOP_DEPTH]
    pattern: Int32
    group: Int32


class Cursor:
    """Where a warp's script lies in the window of the trace."""

    step: int
    end_step: int
    access: int
    offsets: int
    patterns: int


class Loop:
    iteration: int
    trips: int
    step: int  # of the first step in its body
    access: int


class Warp:
    op: int
    left: int  # instructions of the current run, this one included
    mask: int
    since: int  # first cycle that has not been charged to a cause
    cause: int  # of the wait until it is ready
    fetch_group: int
    scoreboard: int  # index of its first entry in `Machine.scoreboard`
    depth: int
    cursor: Cursor
    loops: Annotated[Array[Loop], MAX_LOOP_DEPTH]
    # A load that the MSHR model has refused goes on from `next_line`.
    next_line: int
    requests: int
    data_ready: int
    requests_ready: int
    stores_done: int
    next_access: int  # cycle from which it may issue another load/store instruction
    accesses_done: int  # tick at which the load/store unit is through with its instructions
    barrier_op: int
    first_clock: int
    copies_done: int
    commits: int
    groups_done: Annotated[Array[int], ASYNC_GROUPS]


class Block:
    position: int  # in the window
    end: int
    arrived: Annotated[Array[Int32], BARRIERS]
    expected: Annotated[Array[Int32], BARRIERS]  # 0 for every warp that has not finished
    waiting: Annotated[Array[int], BARRIERS]  # masks of warp slots


class Unit:
    opens: int  # first cycle at which it takes another instruction
    free: int  # tick
    blocked_until: int  # as `opens`, but only where the unit was slower than the scheduler


class Scheduler:
    wake: int
    opens: int
    registers_free: int  # tick
    blocked_until: int
    near: int  # mask of warp slots that are ready, or will be soon
    far: int  # mask of those with a long wait, looked at only from `far_wake`
    far_wake: int
    model: int  # address of the plug-in's record


class Sm:
    public: views.Sm
    schedulers: Annotated[Array[Scheduler], MAX_SCHEDULERS]
    first_scheduler: int
    next_arrival: int
    arrivals: int
    parked_count: int
    ready_at: Annotated[Array[int], MAX_WARPS]
    unit_of: Annotated[Array[Byte], MAX_WARPS]  # index in `units` of what each warp needs next
    scheduler_of: Annotated[Array[Byte], MAX_WARPS]
    units: Annotated[Array[Unit], len(UNITS) * MAX_SCHEDULERS]
    parked: Annotated[Array[Byte], MAX_WARPS]  # warps whose load was refused, oldest first
    queue: Annotated[Array[int], MAX_QUEUE_ENTRIES]  # when each recent instruction leaves the load/store unit
    queue_head: int
    request_port: int  # tick
    response_port: int  # tick
    launch_port: int  # tick
    constants_ready: int
    mshr_model: int  # address of the plug-in's record
    mshr_since: int
    ages: int
    active_since: int
    active_until: int
    blocks: Annotated[Array[Block], MAX_BLOCKS]
    warps: Annotated[Array[Warp], MAX_WARPS]


class Arrival:
    """Data on its way to an SM: one request's, or with no sectors, the last of a load instruction."""

    cycle: int
    line: int
    entry: int
    warp: Int32
    sectors: Byte
    first: bool
    in_flight: bool
    bypass: bool


class Line:
    ready: int  # when the `pending` sectors arrive
    used: Annotated[int, "u4"]
    valid: Byte
    pending: Byte
    dirty: Byte
    owner: Byte


class Footprint:
    """What one pattern of lane addresses costs. It is worked out once and remembered."""

    key: int
    mask: int
    wavefronts: Int32
    lines: Int32
    sectors: Annotated[Array[Byte], WARP_SIZE]
    repeats: Annotated[Array[Byte], WARP_SIZE]  # most lanes on one word of the line
    line: Annotated[Array[int], WARP_SIZE]  # relative to the line of the base address


class Vacancy:
    sm: int
    block: int
    cycle: int


class Counts:
    warp_instructions: int
    global_load_requests: int
    global_load_sectors: int
    global_store_sectors: int
    local_load_sectors: int
    local_store_sectors: int
    atomic_sectors: int
    l1_hit_sectors: int
    l1_local_hit_sectors: int
    l1_evictions: int
    l2_read_sectors: int
    l2_read_hit_sectors: int
    l2_write_sectors: int
    shared_wavefronts: int
    dram_read_bytes: int
    dram_write_bytes: int
    mshr_entry_cycles: int


class Activity:
    cycle: int
    warp_instructions: int
    mshr_entry_cycles: int
    dram_bytes: int


class Interval:
    slot: Int32
    cause: Int32
    op: int
    block: int
    start: int
    end: int


class Hooks:
    scheduler_pick: int
    scheduler_on_start: int
    scheduler_on_exit: int
    scheduler_on_issue: int
    scheduler_on_hit: int
    scheduler_on_miss: int
    scheduler_on_fill: int
    scheduler_on_eviction: int
    scheduler_on_barrier: int
    mshr_admit: int
    mshr_on_fill: int
    mshr_on_complete: int


class Config:
    """The GPU file's figures in the engine's units, and the shape of the current kernel."""

    schedulers: int
    issue_width: int
    issue_interval: int
    private_units: int  # bit mask
    taken_branch: int
    fetch_miss: int
    constant_miss: int
    block_turnaround: int
    dispatch_ticks: int
    warp_setup_ticks: int
    queue_entries: int
    access_interval: int
    warp_slowdown: float
    instruction_ticks: int
    line_ticks: int
    bypass_line_ticks: int
    miss_ticks: int
    replays_issue: bool
    coalesce_lanes: int
    coalesce_bytes: int
    whole_segments: bool
    banks: int
    row_bytes: int
    l1_sets: int
    l1_ways: int
    l1_random: bool
    l1_latency: int
    l1_xor_count: int
    l1_xor_bits: Annotated[Array[int], 8]
    l1_sectored: bool
    l1_banked: bool
    local_write_back: bool
    request_ticks: int
    store_ticks: int
    write_sector_ticks: int
    read_sector_ticks: int
    path_queue_ticks: int
    l2_sets: int  # in each partition
    l2_ways: int
    l2_random: bool
    l2_slices: int  # in each partition
    l2_interleave_bits: int  # log2 of the consecutive lines in one slice
    l2_partitions: int
    l2_sector_ticks: int
    l2_request_ticks: int
    l2_atomic_ticks: int
    l2_same_word_ticks: int
    l2_latency: int
    l2_far: int
    l2_fetch_sectors: int
    dram_channels: int
    dram_read_ticks: int
    dram_write_ticks: int
    dram_latency: int  # beyond an L2 hit's
    dram_row_lines: int  # consecutive lines that span one row of each channel
    dram_open_rows: int
    dram_activate_ticks: int
    dram_row_miss: int
    refresh_interval: int
    refresh_cycles: int
    warps_per_block: int
    fetch_groups: int
    registers: int  # scoreboard entries a warp
    hooks: Hooks


class Run:
    """The state of the whole card."""

    config: Config
    counts: Counts
    status: int
    cycle: int  # every SM has been simulated up to here
    start: int
    end: int  # the latest time at which anything begun so far ends
    progress: int  # the latest time at which anything happened, or is due to
    futile_quanta: int  # simulated in a row since then
    sms_used: int
    next_block: int  # in the window
    window_blocks: int
    more_blocks: bool  # beyond the window
    dispatched: int
    resident_blocks: int
    dispatch_port: int  # tick
    first_vacancy: int
    vacancies: int
    accesses: int  # counts cache accesses, for least-recently-used order
    mshr_peak: int
    timed_cycles: int
    in_hook: int  # address of the plug-in hook that is running
    culprit: int  # what a plug-in wrongly returned
    intervals: int
    samples: int
    sample_cycles: int
    activity: Annotated[Array[Activity], ACTIVITY_SAMPLES]
    request: views.Request
    bank_rows: Annotated[Array[int], 64 * WARP_SIZE]
    bank_load: Annotated[Array[int], 64]


class Machine(NamedTuple):
    run: Array[Run]
    sms: Array[Sm]
    sm_wake: Array[int]
    ready: Array[int]
    vacancies: Array[Vacancy]
    arrivals: Array[Arrival]
    footprints: Array[Footprint]
    l1_tags: Array[int]
    l1_lines: Array[Line]
    l2_tags: Array[int]
    l2_lines: Array[Line]
    slices: Array[int]
    channels: Array[int]
    open_rows: Array[int]
    timeline: Array[Interval]
    # The current kernel.
    ops: Array[Op]
    operands: Array[int]
    profile: Array[Profile]
    scoreboard: Array[int]
    fetched: Array[int]
    # The window of its trace.
    block_indices: Array[int]
    cursors: Array[Cursor]
    steps: Array[Step]
    accesses: Array[Access]
    offsets: Array[int]
    patterns: Array[int]
