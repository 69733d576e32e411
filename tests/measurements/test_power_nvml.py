import sys
import types

import pytest

from tracekit import read_measurements
from tracekit.measurements import power_nvml


class NvmlError(Exception):
    pass


class NotSupportedError(NvmlError):
    pass


@pytest.fixture
def card(monkeypatch):
    """A card on a made-up clock. It draws 100 W, and 400 W in the middle two seconds of a program's four."""
    state = types.SimpleNamespace(now=0.0, start=1e9, counts=True, status=0)

    def counter(_):
        if not state.counts:
            raise NotSupportedError
        updated = state.now // 0.1 * 0.1
        return round(1e3 * (100 * updated + 300 * min(max(updated - state.start - 1, 0), 2)))

    class Program:
        def __init__(self, words):
            state.start = state.now

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self.returncode = state.status

        def poll(self):
            return state.status if state.now > state.start + 4 else None

    nvml = types.SimpleNamespace(
        NVMLError=NvmlError,
        NVMLError_NotSupported=NotSupportedError,
        NVML_CLOCK_SM=1,
        NVML_CLOCK_MEM=2,
        nvmlInit=lambda: None,
        nvmlShutdown=lambda: None,
        nvmlDeviceGetCount=lambda: 1,
        nvmlDeviceGetHandleByIndex=lambda index: index,
        nvmlDeviceGetTotalEnergyConsumption=counter,
        nvmlDeviceGetPowerUsage=lambda _: 400_000 if 1 < state.now - state.start < 3 else 100_000,
        nvmlDeviceGetClockInfo=lambda _, kind: 1000 * kind,
        nvmlDeviceGetName=lambda _: "Card",
        nvmlDeviceGetCudaComputeCapability=lambda _: (9, 0),
        nvmlSystemGetDriverVersion=lambda: "580",
    )
    clock = types.SimpleNamespace(
        monotonic=lambda: state.now, sleep=lambda s: setattr(state, "now", state.now + s)
    )
    monkeypatch.setitem(sys.modules, "pynvml", nvml)
    monkeypatch.setattr(power_nvml, "time", clock)
    monkeypatch.setattr(power_nvml, "subprocess", types.SimpleNamespace(Popen=Program))
    return state


@pytest.mark.parametrize("counts", [True, False])
def test_energy_from_the_counter_or_the_power_sensor(card, cli, tmp_path, counts):
    card.counts = counts
    done = cli("measure", "--energy", "--repeats", 1, "-o", tmp_path / "e.arrow", "--", sys.executable)
    assert done.exit_code == 0, done.stderr
    frame = read_measurements(tmp_path / "e.arrow")
    values = dict(frame["metric", "value"].rows())
    assert (values["time_s"], values["energy_j"]) == pytest.approx((4, 1000), rel=0.01)
    assert values["active_time_s"] == pytest.approx(2, abs=0.15)  # the counter moves every 0.1 s
    assert values["active_energy_j"] == pytest.approx(800, rel=0.03)
    assert frame["device", "sm_clock_hz"].row(0) == ("Card", 1e9)
    assert f"{values['energy_j']:,.1f} J" in cli("energy", tmp_path / "e.arrow").stdout


def test_a_failing_program_leaves_no_file(card, cli, tmp_path):
    card.status = 7
    done = cli("measure", "--energy", "-o", tmp_path / "e.arrow", "--", sys.executable)
    assert (done.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert "status 7" in done.stderr


def test_what_is_missing_or_misplaced_is_named(cli, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pynvml", None)
    arguments = "measure", "--energy", "-o", tmp_path / "e.arrow"
    assert "pip install nvidia-ml-py" in cli(*arguments, "--", sys.executable).stderr
    assert (
        "--kernel does not go with --energy" in cli(*arguments, "--kernel", "a", "--", sys.executable).stderr
    )
