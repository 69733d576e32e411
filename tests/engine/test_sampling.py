import pytest

import tracekit

CASES = {
    "long loops": ("sgemm:n=256,k=2048", "gtx680"),
    "many waves": ("sgemm:n=1536,k=48,mwg=32,nwg=32", "gt630"),
    "uneven blocks": ("symv:n=6000,algorithm=reuse", "gt630"),
}


def totals(source, gpu, sample):
    return tracekit.replay(source, gpu, sample=sample).kernels.row(0, named=True)


@pytest.mark.parametrize("case", CASES)
def test_a_part_stands_for_the_whole(case):
    full, sampled = (totals(*CASES[case], sample) for sample in (False, True))
    assert sampled["simulated_share"] < 0.9
    assert sampled["cycles"] == pytest.approx(full["cycles"], rel=0.06)
    assert sampled["global_load_sectors"] == pytest.approx(full["global_load_sectors"], rel=0.06)
    assert sampled["thread_instructions"] == full["thread_instructions"]


def test_a_stored_trace_samples_as_its_generator_does(tmp_path):
    spec, gpu = CASES["long loops"]
    tracekit.write_trace(tracekit.generate(spec, gpu), tmp_path / "stored.arrow")
    assert totals(tmp_path / "stored.arrow", gpu, True)["cycles"] == totals(spec, gpu, True)["cycles"]


def test_a_short_kernel_is_replayed_whole():
    sampled, full = (totals("sgemm:n=128", "gtx680", sample) for sample in (True, False))
    assert sampled == full
