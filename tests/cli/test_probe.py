import json

import pytest

ROWS = [
    (warps, loads, 400 + 3 * warps * loads + 300 * (warps * loads > 12 or loads > 3))
    for warps in range(1, 9)
    for loads in range(1, 6)
]


def table(header="warps,loads,latency_cycles", separator=",", extra=""):
    return "\n".join([header, *(separator.join(map(str, row)) + extra for row in ROWS)]) + "\n"


def found(cli, *arguments):
    done = cli("probe", *arguments, "--json")
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (table(), []),
        ("Probe\r\n\r\n" + table("Warps;Loads per warp;Latency (cycles)", ";").replace("\n", "\r\n"), []),
        (table("warps\tloads\tcycles", "\t"), []),
        (table("W,L,latency"), ["--column=W=warps", "--column=L=loads", "--column=latency=timed_cycles"]),
    ],
)
def test_tables_as_people_save_them(cli, saved, text, options):
    result = found(cli, saved(text), *options)
    assert (result["entries"], result["loads_per_warp"], len(result["kernels"])) == (12, 3, 40)


def test_saved_latencies_give_the_same_answer_and_a_page(cli, saved, tmp_path):
    copy, page = tmp_path / "copy.csv", tmp_path / "probe.html"
    done = cli("probe", saved(table("warps,loads,cycles,gpu", extra=",=<b>x")), "--save", copy, "-o", page)
    assert "12 to 13 entries" in done.stdout
    assert "no limit found up to 1" in done.stdout
    assert found(cli, copy)["limits"] == found(cli, saved(table()))["limits"]
    assert ",=" not in copy.read_text()
    assert "<b>x" not in page.read_text()


def test_repeats_give_their_median(cli, saved):
    result = found(cli, saved(table() + "1,1,9000\n1,1,405\n"))
    assert result["kernels"][0]["timed_cycles"] == 405


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (table() + "1,2.5,400\n", [], "table.csv:42: loads is '2.5'"),
        (table() + "1,1,0\n", [], "table.csv:42: a latency must be positive"),
        (table("blocks,loads,cycles"), [], "needs its loads, and its warps or threads"),
        (table("warps,loads,time_ms"), [], "is a latency in cycles"),
        (table("warps,loads,cycles,threads", extra=",32"), [], "32 threads make 1 warps, not 2"),
        (table("warps,loads,cycles,pattern", extra=",a") + "1,1,400,b\n", [], "another pattern"),
        (table("warps,loads,cycles,gpu", extra=",K20") + "1,1,400,H100\n", [], "several cards"),
        ("warps,loads,cycles\n1,1,400\n2,1,800\n", [], "too few cases"),
        (table(), ["--gpu", "k20"], "exactly one of"),
        (table(), ["--set", "mshr.entries=2"], "they need --gpu"),
        (table(), ["--caches", "cold"], "already measured"),
    ],
)
def test_bad_input(cli, saved, text, options, message):
    done = cli("probe", saved(text), *options)
    assert done.exit_code == 2
    assert message in done.stderr


def test_the_input_is_never_overwritten(cli, saved):
    path = saved(table())
    assert cli("probe", path, "--save", path).exit_code == 2
    assert path.read_text() == table()
