import json

import pytest


@pytest.fixture
def run(made_up_results, tmp_path):
    made_up_results({"name": "_Z3addPf", "cycles": 110, "time_s": 3e-3, "parameters": {"n": 8}}).write(
        tmp_path / "run"
    )
    return tmp_path / "run"


def test_json_and_a_failed_gate(cli, run, saved):
    done = cli("diff", run, saved("kernel,cycles\nadd,100\nscale,5\n"), "--max-error", 5, "--json")
    document = json.loads(done.stdout)
    assert done.exit_code == 1 and "10.00%, is above 5%" in done.stderr
    assert (document["mean_error"], document["worst_error"], document["passed"]) == (10, 10, False)
    [kernel], [unmatched] = document["kernels"], document["unmatched"]
    assert (kernel["name"], kernel["cycles"], kernel["measured"], kernel["error"]) == (
        "_Z3addPf",
        110,
        {"cycles": 100},
        10,
    )
    assert (unmatched["name"], unmatched["line"]) == ("scale", 3)


def test_table_options_and_the_page(cli, run, saved, tmp_path):
    table = saved("impl;size;best\na;8;2.500\nb;8;9.000\n")
    options = "--where impl=a --column size=n --column best=time_ms --constant gpu=h100 --decimal point"
    done = cli("diff", run, table, *options.split(), "--max-error", 20, "-o", tmp_path / "page.html")
    assert done.exit_code == 0, done.stderr
    assert "2.5 ms" in done.stdout and "+20.0% (add). The gate passed." in done.stdout
    assert "The gate passed." in (tmp_path / "page.html").read_text("utf-8")


def test_nothing_paired_without_a_gate_is_a_warning(cli, run, saved, tmp_path):
    done = cli("diff", run, saved("kernel,cycles\n[bold]x,1\n"), "-o", tmp_path / "page.html")
    assert done.exit_code == 0 and "2 unmatched" in done.stderr
    assert "[bold]x" in done.stdout and "Nothing was paired" in done.stdout


def test_bad_input_exits_with_2_and_loses_nothing(cli, run, saved):
    table = saved("kernel,cycles\nadd,100\n")
    for arguments in ((table, run), (run, table, "--column", "x"), (run, table, "-o", table)):
        assert cli("diff", *arguments).exit_code == 2
    assert table.read_text() == "kernel,cycles\nadd,100\n"
