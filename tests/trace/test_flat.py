import polars as pl

from tracekit import flat_view, instruction_counts, kernel_counts


def test_the_flat_view_unfolds_loops_and_offsets(kernel):
    frame = flat_view([kernel]).collect()
    assert frame["block"].to_list() == [0] * 4 + [2] * 4
    assert frame["launch", "opcode", "mask", "active", "inferred", "addresses"].rows()[4:] == [
        (4, "LDG.E", 3, 7, False, [2008, 2012]),
        (4, "LDG.E", 3, 7, False, [2108, 2112]),
        (4, "LDG.E", 3, 7, False, [2208, 2212]),
        (4, "EXIT", 7, 7, True, None),
    ]


def test_filters_limits_and_projections_agree_with_the_whole_frame(kernel):
    view = flat_view([kernel, kernel])
    for query in (
        lambda frame: frame.filter(pl.col("opcode") == "EXIT").select("block").head(3),
        lambda frame: frame.head(10).filter(pl.col("opcode") == "EXIT"),
        lambda frame: frame.select(pl.len()),
    ):
        assert query(view).collect().equals(query(view.collect()))


def test_billions_of_instructions_are_counted_without_unfolding(kernel, chunk):
    chunk.steps["count"][0] = 2 * 10**9
    counts = instruction_counts(kernel)["warp_instructions", "thread_instructions", "inferred_instructions"]
    assert counts.rows() == [(4 * 10**9, 8 * 10**9, 0), (2, 6, 2)]
    assert kernel_counts(kernel)["blocks", "traced_blocks", "warp_instructions"].row(0) == (
        3,
        2,
        4 * 10**9 + 2,
    )
    assert len(flat_view(kernel).head(5).collect()) == 5
