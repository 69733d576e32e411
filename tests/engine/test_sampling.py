import pytest

import tracekit
from tracekit.engine.sampling import pace

CASES = {
    "long loops": ("sgemm:n=256,k=4096", "gtx680"),
    "many waves": ("sgemm:n=1536,k=48,mwg=32,nwg=32", "gt630"),
    "uneven blocks": ("symv:n=8000,algorithm=reuse", "gt630"),
}


def totals(source, gpu, sample):
    return tracekit.replay(source, gpu, sample=sample).kernels.row(0, named=True)


@pytest.mark.parametrize("case", CASES)
def test_a_part_stands_for_the_whole(case):
    full, sampled = (totals(*CASES[case], sample) for sample in (False, True))
    assert sampled["simulated_share"] < 0.9
    assert full["sampling_error"] == 0 < sampled["sampling_error"] < 0.05
    assert sampled["cycles"] == pytest.approx(full["cycles"], rel=sampled["sampling_error"])
    assert sampled["global_load_sectors"] == pytest.approx(full["global_load_sectors"], rel=0.06)
    assert sampled["thread_instructions"] == full["thread_instructions"]


@pytest.mark.parametrize("options", [{"scheduler": "two-level"}, {"settings": {"mshr.entries": 2}}])
def test_other_models_are_sampled_as_closely(options):
    full, sampled = (
        tracekit.replay("sgemm:n=512", "gtx580", sample=sample, **options).kernels["cycles"].item()
        for sample in (False, True)
    )
    assert sampled == pytest.approx(full, rel=0.05)


def test_a_rate_that_keeps_changing_is_simulated_whole_or_else_warned_of(monkeypatch):
    drifting = "sgemm-textbook:n=256,variant=global_uncoalesced"
    options = {"scheduler": "lrr", "sample": True}
    assert tracekit.replay(drifting, "gtx580", **options).kernels["simulated_share"].item() == 1
    monkeypatch.setattr(pace, "MOST_BUDGET", 500_000)
    with pytest.warns(tracekit.TracekitWarning, match="did not settle"):
        assert tracekit.replay(drifting, "gtx580", **options).kernels["sampling_error"].item() > 0.05


def test_the_estimate_is_stored(tmp_path):
    results = tracekit.replay(*CASES["long loops"], sample=True)
    results.write(tmp_path / "run.arrow")
    assert tracekit.read_results(tmp_path / "run.arrow").kernels.equals(results.kernels)


def test_a_stored_trace_samples_as_its_generator_does(tmp_path):
    spec, gpu = CASES["long loops"]
    tracekit.write_trace(tracekit.generate(spec, gpu), tmp_path / "stored.arrow")
    assert totals(tmp_path / "stored.arrow", gpu, True)["cycles"] == totals(spec, gpu, True)["cycles"]


def test_a_short_kernel_is_replayed_whole():
    sampled, full = (totals("sgemm:n=128", "gtx680", sample) for sample in (True, False))
    assert sampled == full
