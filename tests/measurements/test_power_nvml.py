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
    state = types.SimpleNamespace(now=0.0, start=1e9, counts=True, status=0, cards=1, forbidden=())

    def counter(_):
        if not state.counts:
            raise NotSupportedError
        updated = state.now // 0.1 * 0.1
        return round(1e3 * (100 * updated + 300 * min(max(updated - state.start - 1, 0), 2)))

    def run_program(words, should_stop, poll_s):
        state.start = state.now
        while not should_stop() and state.now <= state.start + 4:
            state.now += poll_s
        return state.status

    def open_card(index):
        if index in state.forbidden:
            raise NvmlError("Insufficient Permissions")
        return index

    nvml = types.SimpleNamespace(
        NVMLError=NvmlError,
        NVMLError_NotSupported=NotSupportedError,
        NVML_CLOCK_SM=1,
        NVML_CLOCK_MEM=2,
        nvmlInit=lambda: None,
        nvmlShutdown=lambda: None,
        nvmlDeviceGetCount=lambda: state.cards,
        nvmlDeviceGetHandleByIndex=open_card,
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
    monkeypatch.setattr(power_nvml, "run_program", run_program)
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


@pytest.mark.parametrize(
    ("forbidden", "status", "message"),
    [((0,), 0, "GPU 0 is left out"), ((0, 1), 2, "cannot read the GPU's power (Insufficient Permissions)")],
)
def test_cards_that_cannot_be_opened_are_left_out(card, cli, tmp_path, forbidden, status, message):
    card.cards, card.forbidden = 2, forbidden
    done = cli("measure", "--energy", "--repeats", 1, "-o", tmp_path / "e.arrow", "--", sys.executable)
    assert (done.exit_code, (tmp_path / "e.arrow").exists()) == (status, status == 0)
    assert message in done.stderr
