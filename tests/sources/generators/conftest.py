from collections import Counter

import numpy as np
import pytest

from tracekit.trace.flat import flat_view

FIRST_ARRAY, ARRAY_SPACING = 1 << 32, 1 << 20


class Streams:
    """What a small generated trace executes, unfolded."""

    def __init__(self, trace):
        self.rows = flat_view(trace).select("opcode", "mask", "width", "addresses").collect()

    def lanes(self, *prefixes):
        rows = self.rows.select("opcode", "mask").iter_rows()
        return sum(mask.bit_count() for opcode, mask in rows if opcode.startswith(prefixes))

    def addresses(self, prefix, element_bytes=4):
        found = Counter()
        for opcode, _, width, addresses in self.rows.drop_nulls("addresses").iter_rows():
            if opcode.startswith(prefix):
                assert not any(address % width for address in addresses)
                found.update(a + at for a in addresses for at in range(0, width, element_bytes))
        return found

    def touches(self, prefix, array, element_bytes=4):
        """How often each element of the nth global array, of under 1 MiB, is loaded (LD) or stored (ST)."""
        counts = np.zeros(ARRAY_SPACING // element_bytes, int)
        for address, count in self.addresses(prefix, element_bytes).items():
            number, offset = divmod(address - FIRST_ARRAY, ARRAY_SPACING)
            if number == array:
                counts[offset // element_bytes] = count
        return np.trim_zeros(counts, "b")


@pytest.fixture
def streams():
    return Streams
