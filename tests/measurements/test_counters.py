import pytest

from tracekit.measurements.counters import renamed


@pytest.mark.parametrize(
    "counter, metric",
    [
        ("dram__bytes_op_read.sum", "dram_read_bytes"),
        ("dram__bytes_op_write.sum", "dram_write_bytes"),
        ("l2_tex_write_transactions", "l2_write_sectors"),
    ],
)
def test_counters_that_only_some_cards_have(counter, metric):
    assert renamed({counter: (64, "")}) == {metric: (64, "")}
