import json
import math

import pytest

from tracekit import InputError, calibrate, load_gpu, replay
from tracekit.analysis.calibration import Parameter, fit

TRUTH = {"l2.latency_cycles": 410, "mshr.entries": 24}
STUDY = "source = 'loads'\ngpu = 'gtx470'\nmeasurements = 'table.csv'\ncases = ['threads', 'loads']\n"


@pytest.fixture
def study(saved):
    def measure(spoil=()):
        rows = ["threads,loads,timed_cycles"]
        for threads, loads in [(threads, loads) for threads in (1, 8, 50, 120) for loads in (1, 3)]:
            spec = f"loads:threads={threads},loads={loads}"
            cycles = replay(spec, "gtx470", settings=TRUTH).kernels["timed_cycles"].item()
            rows.append(f"{threads},{loads},{cycles * (2 if loads in spoil else 1)}")
        saved("\n".join(rows))
        return saved(f"{STUDY}held_out = 'loads=3'", "study.toml")

    return measure


def test_it_recovers_perturbed_figures_and_writes_them_as_fitted(cli, study, tmp_path):
    fits = ["--fit=l2.latency_cycles=200:500", "--fit=mshr.entries=8:80", "--fit=shared.atomic_cycles"]
    done = cli("calibrate", study(), *fits, "-j1", "-o", tmp_path / "card.toml", "--json")
    found = json.loads(done.stdout)
    assert [row["determined"] for row in found["parameters"]] == [True, True, False]
    held_out = found["summary"][1]
    assert held_out["part"] == "held out" and held_out["before"] > 20 and held_out["after"] < 5
    card = load_gpu(tmp_path / "card.toml")
    assert card.l2.latency_cycles == pytest.approx(410, rel=0.02)
    assert card.mshr.parameters["table"]["entries"] == pytest.approx(24, abs=1)
    assert card.provenance["l2.latency_cycles"].standing == "fitted"
    assert card.provenance["shared.atomic_cycles"] == load_gpu("gtx470").provenance["shared.atomic_cycles"]


def test_held_out_measurements_do_not_move_the_fit(study):
    honest = calibrate(study(), "l2.latency_cycles", jobs=1, steps=3)
    spoilt = calibrate(study(spoil=[3]), "l2.latency_cycles", jobs=1, steps=3)
    assert spoilt.parameters.equals(honest.parameters)
    assert spoilt.summary["after"][1] > honest.summary["after"][1]


def test_parameters_that_only_act_together_are_flagged():
    def residuals(trials):
        return [[math.log((v["a"] + v["b"] + n * v["c"]) / (100 + n * 7)) for n in range(12)] for v in trials]

    parameters = [
        Parameter("a", 10, 0, 100, False),
        Parameter("b", 10, 0, 100, False),
        Parameter("c", 2, 1, 20, True),
    ]
    a, b, c = fit(parameters, residuals, 30)
    assert (a.note, b.note) == ("trades off against b", "trades off against a")
    assert c.determined and c.value == 7 and a.value + b.value == pytest.approx(100, rel=0.03)
    [bounded] = fit(
        [Parameter("a", 1, 1, 2, False)], lambda trials: [[math.log(v["a"] / 2.1)] for v in trials], 30
    )
    assert bounded.value == pytest.approx(2, abs=0.005) and bounded.note == "ended at a bound"


@pytest.mark.parametrize(
    ("figures", "message"),
    [
        ({"l2.latency": None}, "did you mean"),
        ({"l1.sectored": None}, "not a number"),
        ({"l2.latency_cycles": (5, 5)}, "leave room"),
        ({"dram.read_efficiency": (0.5, 2)}, "out of range"),
    ],
)
def test_bad_figures(saved, figures, message):
    with pytest.raises(InputError, match=message):
        calibrate(saved(STUDY, "study.toml"), figures)
