import pytest

from tracekit import InputError, read_measurements


def test_repeats_in_columns(files):
    add = read_measurements(files / "table.csv").filter(name="add")
    assert add.select("repeat", "metric", "value").rows() == [
        (0, "time_s", 1.25e-3),
        (0, "cycles", 1_250_000),
        (1, "time_s", 1.5e-3),
    ]
    assert add.select("device", "parameters").row(0) == ("GeForce GTX 680", [{"key": "n", "value": "1024"}])


@pytest.mark.parametrize(
    ("header", "metric", "value"),
    [
        ("ms", "time_s", 2e-3),
        ("duration_s", "time_s", 2),
        ("TIME_S", "time_s", 2),
        ("Kernel Time [µs]", "time_s", 2e-6),
        ("time/ns", "time_s", 2e-9),
        ("time_ms_2", "time_s", 2e-3),
        ("Elapsed Cycles", "cycles", 2),
        ("Energy (mJ)", "energy_j", 2e-3),
        ("dram_read (KiB)", "dram_read_bytes", 2048),
        ("achieved_occupancy (%)", "achieved_occupancy", 0.02),
        ("compile_ms", "compile_ms", 2e-3),
        ("latency_cycles", "latency_cycles", 2),
        ("bandwidth (GB/s)", "bandwidth_(gb/s)", 2e9),
    ],
)
def test_headers(read_text, header, metric, value):
    assert read_text(f"kernel,{header}\nadd,2\n").select("metric", "value").rows() == [(metric, value)]


@pytest.mark.parametrize(
    "text",
    [
        "kernel,Run1\n,(ms)\nadd,1234.5\n",
        "kernel,time\nadd,1234.5 ms\n",
        'kernel,ms\nadd,"1,234.5"\n',
        "kernel;ms\nadd;1.234,5\n",
        "kernel\tms\nadd\t1\u202f234,5\n",
        "Timings, time (ms)\n\n,,\n,kernel,ms\n,,\n,add,1234.5\n# by hand\n",
        "kernel,ms\nadd,1234.5\nscale,n/a\nTotal,1234.5\n",
        "kernel,metric,value,unit\nadd,time,1234.5,ms\n",
    ],
)
def test_ways_to_write_one_time(read_text, text):
    assert read_text(text).select("name", "metric", "value").rows() == [("add", "time_s", 1.2345)]


def test_a_mean_beside_its_runs_is_no_repeat(read_text):
    frame = read_text("n,Run1 (ms),Run2 (ms),mean (ms)\n1,1,3,2\n")
    assert frame.filter(metric="time_s")["value"].to_list() == [1e-3, 3e-3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kernel;ms\nadd;1.234\n", r":2: '1.234' could be 1.234 or 1234; say which with --decimal"),
        ('kernel,ms\nadd,"1,234"\n', r":2: '1,234' could be"),
        ("kernel,cycles\nadd,117.344\n", r":2: '117.344' could be"),
        ("kernel;ms\na;1,5\nb;1.5\n", r":3: '1.5' and '1,5' \(line 2\) use different decimal marks"),
        ("kernel,ms\nadd,1,5\n", r":2: 3 cells under a header of 2"),
        ("kernel,time\nadd,2\n", r":2: time_s has no unit"),
        ("kernel,time (weeks)\nadd,2\n", r":2: time_s cannot be measured in 'weeks'"),
        ("kernel,ms\nadd,-2\n", r":2: time_s cannot be -0.002"),
        ("kernel,achieved_occupancy\nadd,48\n", r":2: achieved_occupancy cannot be 48"),
        ("kernel,ms\nadd,1\nscale,#DIV/0!\n", r":3: time_s is '#DIV/0!', not a number"),
        ("kernel,mean_ms,median_ms\nadd,1,2\n", r":1: columns 'mean_ms' and 'median_ms' both give time_s"),
        ("kernel,speed\nadd,2\n", r": found no .* --column"),
        ("kernel,ms\n", r": holds no measured values"),
        ("", r": the file is empty"),
        ("kernel,ms\nadd,1\n".encode("utf-16"), r": not UTF-8"),
    ],
)
def test_refusals_name_the_line_and_cause(read_text, text, message):
    with pytest.raises(InputError, match="data.csv" + message):
        read_text(text)


def test_decimal_settles_an_ambiguous_file(read_text):
    found = [read_text("kernel;time_s\nadd;1.234\n", decimal=mark)["value"][0] for mark in ("point", "comma")]
    assert found == [1.234, 1234]


def test_parameters_follow_the_files_decimal_mark(read_text):
    pairs = read_text("n;version;ms\n1.024;2.0.0;1,5\n")["parameters"][0].to_list()
    assert [pair["value"] for pair in pairs] == ["1024", "2.0.0"]


def test_renamed_columns_keep_their_unit(read_text):
    columns = {"Input Size": "n", "best (us)": "time_s", "latency_cycles": "timed_cycles", "note": ""}
    frame = read_text("input size,note,best (us),latency_cycles\n8,x,2,378\n", columns=columns)
    assert frame.select("metric", "value").rows() == [("time_s", 2e-6), ("timed_cycles", 378)]
    assert frame["parameters"][0].to_list() == [{"key": "n", "value": "8"}]
    with pytest.raises(InputError, match="unknown column 'sise'; did you mean 'size'"):
        read_text("size,ms\n1,1\n", columns={"sise": "n"})


def test_rows_that_only_look_like_totals_or_comments_stay(read_text):
    frame = read_text("# kernel,ms\ntotal,1\n#2,2\n# left out, 3\nsum,4\n")
    assert frame["name"].to_list() == ["total", "#2", "sum"]
