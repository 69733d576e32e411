import pytest

from tracekit import InputError, TracekitWarning, diff, read_measurements, table_cases

SERIES = "impl,n,gflops,ms\nMAGMA,100,7,4\nCUBLAS,100,8,9\nMAGMA,200,9,10\n"


@pytest.fixture
def case(made_up_results):
    def generated(*times, card=None, **parameters):
        kernels = (
            {"name": f"step{place}", "time_s": time, "parameters": {"generator": "symv", **parameters}}
            for place, time in enumerate(times)
        )
        return made_up_results(*(kernel | (card or {}) for kernel in kernels))

    return generated


def test_rows_pair_by_their_parameters(case, saved):
    replays = [case(11e-3, n=200, precision="single"), case(3e-3, n=100, precision="single")]
    found = diff(replays, saved(SERIES), where="impl=MAGMA")
    assert found.errors.select("label", "measured").rows() == [("step0 n=200", 10e-3), ("step0 n=100", 4e-3)]
    assert found.mean_error == pytest.approx((10 + 25) / 2)


def test_different_series_are_refused_unless_declared_repeats(case, saved):
    with pytest.raises(
        InputError, match=r"table.csv:3: .*table.csv:2 .*different series.*--where 'impl=MAGMA'"
    ):
        diff(case(1e-3, n=100), saved(SERIES))
    assert diff(case(1e-3, n=100), saved(SERIES), columns={"impl": ""}).errors["repeats"][0] == 2


def test_two_cards_are_two_series_but_each_finds_its_own_replay(case, saved):
    table = saved("gpu,n,ms\nTesla K20c,1,2\nGTX-680,1,3\n")
    with pytest.raises(InputError, match="different series: device"):
        diff(case(1e-3, n=1), table)
    cards = [{"gpu": "gtx680", "device": "GeForce GTX 680"}, {"gpu": "k20", "device": "Tesla K20c"}]
    found = diff([case(1e-3, n=1, card=card) for card in cards], table)
    assert found.errors.select("label", "measured").rows() == [
        ("step0 (gtx680)", 3e-3),
        ("step0 (k20)", 2e-3),
    ]


def test_a_routines_kernels_are_summed_only_when_asked(case, saved):
    routine, table = case(3e-3, 2e-3, n=100), saved("n,ms\n100,4\n")
    with pytest.raises(InputError, match=r"routine of 2 kernels .*--sum-kernels"):
        diff(routine, table)
    assert diff(routine, table, sum_kernels=True).mean_error == pytest.approx(25)
    assert diff(routine, saved("kernel,n,ms\nstep1,100,4\n")).mean_error == pytest.approx(50)


def test_a_constant_says_which_case_a_row_measures(case, saved):
    replays, table = [case(1e-3, n=1, tile=8), case(2e-3, n=2, tile=8)], saved("TILE,ms\n8.0,2\n")
    with pytest.raises(InputError, match=r"differ in n; .*--constant n="):
        diff(replays, table)
    found = diff(replays, table, constants={"n": 2})
    assert (found.mean_error, found.unmatched["side"].to_list()) == (0, ["predicted"])
    with pytest.warns(TracekitWarning, match="does not name n"):
        diff(replays[0], table)


def test_table_cases(saved):
    rows = read_measurements(saved(SERIES), constants={"algorithm": "Reuse"})
    assert table_cases(rows, ["n", "algorithm", "precision"]) == [
        {"n": "100", "algorithm": "reuse"},
        {"n": "200", "algorithm": "reuse"},
    ]
    with pytest.raises(InputError, match="the columns are: impl, n, algorithm"):
        table_cases(rows, ["warps"])


def test_published_tables(case, made_up_results, shared):
    published = shared / "published"
    found = diff(
        case(1e-4, 1e-5, n=1000),
        published / "k40c-symv/ssymv.csv",
        where=["impl=MAGMA", "uplo=Lower", "n=1000"],
        sum_kernels=True,
    )
    assert found.mean_error == pytest.approx(0)
    textbook = case(1e-3, n=256, tile=16, variant="global_coalesced")
    with pytest.raises(InputError, match="different series"):
        diff(textbook, published / "textbook-sgemm/timings.csv", where="device=Tesla K40c")
    found = diff(
        made_up_results({"timed_cycles": 391, "parameters": {"warps": 1, "loads": 3}}),
        published / "microbench/gtx470_mshr_latency.csv",
        columns={"loads_per_warp": "loads", "latency_cycles": "timed_cycles"},
    )
    assert (found.metric, found.mean_error, found.unmatched.height) == ("timed_cycles", 0, 63)


def test_an_empty_cell_is_a_series_of_its_own(case, saved):
    with pytest.raises(InputError, match="flags is '-G' and ''"):
        diff(case(1e-3, n=1), saved("n,flags,ms\n1,,2\n1,-G,9\n"))
