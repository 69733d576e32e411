"""What a run of consecutive blocks executed, in the compact form that the engine replays.

A warp follows a *script*: steps that run stretches of the program, perhaps inside counted loops, and one
access for each address set that those steps name, in order. A loop's accesses are listed once. Lane `l` of
an access touches

    offsets[warp.first_offset + access.group] + access.base
        + sum(iteration[depth] * access.strides[depth]) + patterns[access.pattern, l]

so that warps which differ only in where their data lies share one script.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

WARP_SIZE = 32
FULL_MASK = 0xFFFFFFFF
MAX_LOOP_DEPTH = 4

# Step kinds. LOOP opens a loop of `count` (at least 1) trips around at least one step, and END closes it.
RUN, LOOP, END = 0, 1, 2

STEP = np.dtype(
    [
        ("kind", "u1"),
        ("inferred", "?"),  # the path or masks are an estimate, not an observation
        ("first", "i4"),  # RUN: index of its first instruction in the program
        ("count", "i4"),  # RUN: instructions, at least 1; LOOP: trips
        ("mask", "u4"),  # lanes that are active and pass the guard; an instruction with none still counts
        ("active", "u4"),  # lanes that are active; equal to `mask` where the source cannot tell them apart
    ],
    align=True,
)
ACCESS = np.dtype(
    [("base", "i8"), ("strides", "i8", (MAX_LOOP_DEPTH,)), ("pattern", "i4"), ("group", "i4")], align=True
)
SCRIPT = np.dtype([("first_step", "i4"), ("steps", "i4"), ("first_access", "i4"), ("accesses", "i4")])
WARP = np.dtype([("script", "i4"), ("first_offset", "i4")])

# These grow with the length of a block. A large one is a mapped temporary file: do not copy it whole.
LONG_TABLES = ("steps", "accesses", "patterns")


@dataclass(frozen=True)
class Chunk:
    """Whole blocks. Every index is relative to this chunk, so that chunks are read one at a time.

    Shared addresses are offsets into the block's shared memory, or generic addresses in its window. Local
    addresses are as a thread sees them: the same for each lane that uses the same variable.
    """

    blocks: NDArray[np.int64]  # linear index in the grid (x fastest), ascending; a block may be left out
    warps: NDArray[np.void]  # WARP, `Launch.warps_per_block` for each block; a script may have no steps
    offsets: NDArray[np.int64]  # each warp's stretch runs up to the next warp's
    scripts: NDArray[np.void]  # SCRIPT, laid end to end in `steps` and `accesses`
    steps: NDArray[np.void]  # STEP
    accesses: NDArray[np.void]  # ACCESS; present even where the mask is empty
    patterns: NDArray[np.int64]  # (patterns, WARP_SIZE) byte offsets; those of masked lanes mean nothing

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in vars(self).values())

    @property
    def index_bytes(self) -> int:
        return sum(array.nbytes for name, array in vars(self).items() if name not in LONG_TABLES)
