import polars as pl
import pytest

from tracekit import InputError, TracekitWarning, diff

TABLE = "kernel,cycles,dram_write_bytes\na,100,0\nb,200,10\nc,400,0\n"


@pytest.fixture
def replay(made_up_results):
    """Off by +10%, +50% and -30%, with the last two in the wrong order."""
    cycles = {"a": 110, "b": 300, "c": 280}
    return made_up_results(
        *({"name": name, "cycles": n, "dram_write_bytes": 5} for name, n in cycles.items())
    )


def test_errors_worked_out_on_paper(replay, saved):
    found = diff(replay, saved(TABLE))
    assert found.errors.filter(metric="cycles")["error"].to_list() == [10, 50, -30]
    assert found.summary.row(0) == ("cycles", 3, 0, 30, 50, 0.5)
    assert found.passed is None


def test_a_measured_zero_has_a_difference_but_no_error(replay, saved):
    found = diff(replay, saved(TABLE), metric="dram_write_bytes")
    zero = found.errors.filter(metric="dram_write_bytes", label="a")
    assert zero.select("difference", "error").row(0) == (5, None)
    assert found.summary.row(1) == ("dram_write_bytes", 3, 2, 50, 50, None)


@pytest.mark.parametrize(
    ("gate", "passed"),
    [
        ({"max_error": 30}, True),
        ({"max_error": 29.9}, False),
        ({"max_error": 0}, False),
        ({"max_kernel_error": 50}, True),
        ({"max_error": 40, "max_kernel_error": 49}, False),
    ],
)
def test_limits(replay, saved, gate, passed):
    assert diff(replay, saved(TABLE), **gate).passed is passed


@pytest.mark.parametrize(
    ("table", "allowance"),
    [
        ("kernel,cycles\na,100\nb,200\n", "allow_unmatched"),
        ("kernel,cycles\na,100\nb,200\nc,400\nd,1\n", "allow_unmatched"),
        ("kernel,cycles,ms\na,100,1\nb,200,1\nc,n/a,1\n", "allow_missing_metric"),
        ("kernel,cycles,gpu\na,100,H100 PCIe\nb,200,H100 PCIe\nc,400,H100 PCIe\n", "allow_other_card"),
        ("kernel,cycles,cc\na,100,8.0\nb,200,8.0\nc,400,8.0\n", "allow_other_card"),
    ],
)
def test_a_gate_fails_on_less_than_the_whole_truth(replay, saved, table, allowance):
    [failure] = diff(replay, saved(table), max_error=1000).failures
    assert "--" + allowance.replace("_", "-") in failure
    allowed = diff(replay, saved(table), max_error=1000, **{allowance: True})
    assert allowed.passed and len(allowed.caveats) == 1


@pytest.mark.parametrize("table", ["kernel,cycles\nother,1\n", "kernel,cycles\na,0\n", "kernel,ms\na,1\n"])
def test_no_option_lets_a_gate_pass_on_nothing(replay, saved, table):
    found = diff(replay, saved(table), max_error=1000, allow_unmatched=True, allow_missing_metric=True)
    assert (found.passed, found.mean_error) == (False, None)


@pytest.mark.parametrize("card", ["NVIDIA H100 80GB HBM3", "h100"])
def test_the_same_card_by_another_name(replay, saved, card):
    assert diff(replay, saved(TABLE), constants={"gpu": card}, max_error=50).passed


def test_time_is_gated_where_no_cycles_were_measured(made_up_results, saved):
    found = diff(made_up_results({"cycles": 7, "time_s": 3e-6}), saved("kernel,us\nadd,2\n"))
    assert (found.metric, found.mean_error) == ("time_s", pytest.approx(50))


def test_another_cache_mode_is_a_warning(made_up_results):
    warm = pl.DataFrame({"name": ["add"], "metric": "cycles", "value": 1, "caches": "warm"})
    with pytest.warns(TracekitWarning, match="cold caches, but measured with warm"):
        diff(made_up_results({"cycles": 1, "caches": "cold"}), warm)


def test_two_replays(made_up_results, tmp_path):
    ours = made_up_results({"cycles": 90, "parameters": {"tile": 32}, "stalls": {"memory": 1}})
    made_up_results({"cycles": 120, "parameters": {"tile": 16}, "stalls": {"memory": 4}}).write(
        tmp_path / "b"
    )
    found = diff(ours, tmp_path / "b")
    assert (found.reference, found.errors["error"][0]) == ("baseline", -25)
    assert found.stalls.select("side", "warp_cycles").rows() == [("predicted", 1), ("baseline", 4)]


def test_two_sweeps_pair_by_their_parameters(made_up_results):
    sweep = [made_up_results({"cycles": n, "parameters": {"n": n}}) for n in (1, 2, 3)]
    assert diff(sweep, sweep[::-1], max_error=0).passed
    with pytest.raises(InputError, match="several baselines"):
        diff(sweep[0], [sweep[0], sweep[0]])


def test_bad_options(replay, saved):
    with pytest.raises(InputError, match="did you mean 'cycles'"):
        diff(replay, saved(TABLE), metric="cycle")
    with pytest.raises(InputError, match="percentage"):
        diff(replay, saved(TABLE), max_error=float("nan"))
    with pytest.raises(InputError, match="cannot be combined"):
        diff(replay, [replay, saved(TABLE)])
