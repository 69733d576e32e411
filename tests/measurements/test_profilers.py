import re

import pytest

from tracekit import InputError, read_measurements


def european(text):
    """Swap points and commas in the quoted numbers, as Nsight Compute does in a German locale."""
    return re.sub(r'(?<=")\d[\d.,]*(?=")', lambda number: number[0].translate({44: 46, 46: 44}), text)


def test_ncu_details(files, values):
    frame = read_measurements(files / "ncu_details.csv")
    assert values(frame) == {
        "time_s": 65.77e-6,
        "cycles": 117_344,
        "SM Frequency": 1.78e9,
        "Memory Throughput": 0.4125,
        "Memory Throughput (byte/s)": 1200.5e9,
    }
    context = frame.select("line", "launch", "grid", "block", "compute_capability", "sm_clock_hz", "device")
    assert context.row(0) == (5, 1, [4, 2, 1], [256, 1, 1], "9.0", 1.78e9, None)
    assert frame.filter(launch=2).select("metric", "value").rows() == [("time_s", 2.5e-6)]


def test_ncu_raw(files, values):
    frame = read_measurements(files / "ncu_raw.csv")
    assert (
        values(frame).items() >= {"time_s": 1.25e-3, "dram_read_bytes": 32_770, "cycles": 2_475_000}.items()
    )
    assert frame.select("device", "compute_capability").row(0) == ("NVIDIA H100 80GB HBM3", "9.0")


def test_ncu_summary(files):
    frame = read_measurements(files / "ncu_summary.csv")
    assert frame.select("launch", "invocations", "value").rows() == [(None, 100, 1500.5e-9)]


def test_nvprof_trace_skips_copies(files):
    frame = read_measurements(files / "nvprof_trace.csv")
    assert frame.filter(metric="time_s").select("launch", "name", "device", "grid", "value").rows() == [
        (1, "add(float const *, int)", "Tesla K40c", [8, 2, 1], 12.5e-6),
        (2, "add(float const *, int)", "Tesla K40c", [8, 2, 1], 14.25e-6),
    ]
    assert frame.filter(metric="static_smem")["value"][0] == 2048


def test_nvprof_summary_skips_api_calls(files):
    frame = read_measurements(files / "nvprof_summary.csv")
    assert frame.select("name", "invocations", "value").rows() == [("add(float const *, int)", 60, 50e-6)]


def test_older_nvprof_prints_api_calls_as_a_second_table(read_text):
    header = '"Time(%)","Time","Calls","Avg","Min","Max","Name"\n%,ms,,us,us,us,\n'
    text = (
        f'{header}100,1.0,2,5.0,5.0,5.0,"add"\n==1== API calls:\n{header}100,1.0,2,7.0,7.0,7.0,"cudaFree"\n'
    )
    assert read_text(text)["name"].to_list() == ["add"]


def test_nvprof_counters(files, values):
    frame = read_measurements(files / "nvprof_counters.csv")
    assert values(frame) == {
        "dram_read_bytes": 40 * 32,
        "fb_subp0_read_sectors": 10,
        "fb_subp1_read_sectors": 30,
        "active_cycles.sum": 15_000,
        "warp_instructions": 640,
        "gld_throughput": 1.5 * 2**30,
        "gld_efficiency": 0.25,
        "dram_utilization": 3,
    }
    assert set(frame["repeat"]) == {0}


def test_nvprof_counters_by_launch_with_added_columns(read_text):
    frame = read_text("n,Device,Context,Stream,Kernel,inst_executed\n64,Tesla K20c (0),1,7,add,5\n")
    assert frame.select("parameters", "metric", "value").rows() == [
        ([{"key": "n", "value": "64"}], "warp_instructions", 5)
    ]


@pytest.mark.parametrize("name", ["ncu_details.csv", "nvprof_trace.csv"])
def test_appended_reports_are_repeats(files, read_text, name):
    frame = read_text((files / name).read_text() * 2)
    assert frame.filter(metric="time_s").select("repeat", "launch").rows() == [(0, 1), (0, 2), (1, 1), (1, 2)]


@pytest.mark.parametrize("name", ["ncu_details.csv", "ncu_raw.csv", "ncu_summary.csv"])
def test_european_ncu(files, read_text, name):
    text = (files / name).read_text()
    assert european(text) != text
    assert read_text(european(text)).equals(read_text(text))


def test_ncu_with_one_ambiguous_number(read_text):
    header = '"ID","Kernel Name","Metric Name","Metric Unit","Metric Value"\n"0","add",'
    for number in ("117.344", "117,344"):
        assert read_text(f'{header}"Elapsed Cycles","cycle","{number}"\n')["value"][0] == 117_344
    with pytest.raises(InputError, match=r"data.csv:2: '117.344' could be .*--decimal"):
        read_text(f'{header}"Duration","us","117.344"\n')


def test_a_counter_can_be_chosen_for_a_metric(files):
    frame = read_measurements(
        files / "nvprof_counters.csv", columns={"active_cycles.sum": "warp_instructions"}
    )
    assert frame.filter(metric="warp_instructions")["value"].to_list() == [15_000]


@pytest.mark.parametrize(("cut", "cause"), [(4, "quote is never closed"), (11, "cut short")])
def test_a_file_cut_short(files, read_text, cut, cause):
    with pytest.raises(InputError, match=rf"data.csv:4: .*{cause}"):
        read_text((files / "ncu_raw.csv").read_text()[:-cut])


REAL_EXPORTS = {
    "ncu/details_na_values.csv": (5, "achieved_occupancy", 0.344),
    "ncu/details_rules_plain.csv": (6, "time_s", 21.31e-3),
    "ncu/details_windows_bom_program_output.csv": (1, "dram_read_bytes", 54_207_744),
    "ncu/h100_details_default.csv": (1, "cycles", 53_301),
    "ncu/h100_raw_full.csv": (2, "warp_instructions", 6_187_008),
    "ncu/h100_raw_scaled_units.csv": (1, "time_s", 66.176e-6),
    "ncu/raw_wide_program_output.csv": (2, "smsp__sass_thread_inst_executed.sum", 31_462),
    "ncu/summary_per_kernel_timing.csv": (2, "time_s", 93_188.16e-9),
    "nvprof/gtx760_metrics.csv": (1, "dram_read_bytes", 5_680_729 * 32),
    "nvprof/k40c_events.csv": (2, "warp_instructions", 4_161_536),
    "nvprof/k40c_events_and_metrics.csv": (2, "l2_write_sectors", 196_608),
    "nvprof/k40c_hotspot3d.csv": (1000, "time_s", 2.91999e-4),
    "nvprof/k40c_metrics_program_output.csv": (2, "achieved_occupancy", 0.943797),
    "nvprof/k40c_sgemm_gputrace_ns.csv": (1, "time_s", 4.118663323),
    "nvprof/summary_mixed_units.csv": (4, "time_s", 52.151e-6),
}


@pytest.mark.parametrize("name", REAL_EXPORTS)
def test_real_exports(shared, values, read_text, name):
    kernels, metric, value = REAL_EXPORTS[name]
    path = shared / "exports" / name
    frame = read_measurements(path)
    assert frame.n_unique(["name", "launch"]) == kernels
    assert values(frame)[metric] == pytest.approx(value, rel=1e-12)
    if name.startswith("ncu"):
        assert read_text(european(path.read_text("utf-8"))).drop("source").equals(frame.drop("source"))
