import json
import subprocess
import sys

import tracekit
from tests.paper import CARD, ROOT


def test_gpus(cli):
    assert json.loads(cli("gpus", "--json").stdout) == {"gpus": tracekit.list_gpus()}
    assert "GeForce GTX 580" in cli("gpus").stdout
    figures = {each["key"]: each for each in json.loads(cli("gpus", CARD, "--json").stdout)["figures"]}
    assert (figures["l2.latency_cycles"]["value"], figures["l2.latency_cycles"]["source"]) == (
        200,
        "paper.toml",
    )
    assert "mshr.parameters.table.entries" in cli("gpus", "gtx580").stdout
    wrong = cli("gpus", "gtx58")
    assert wrong.exit_code == 2 and "did you mean 'gtx580'" in wrong.stderr


def test_models(cli):
    models = json.loads(cli("models", "--json").stdout)["models"]
    assert models == tracekit.list_models()
    assert {each["name"] for each in models} >= {
        "lrr",
        "gto",
        "oldest",
        "two-level",
        "table",
        "prt",
        "unlimited",
    }
    assert "--set mshr.entries=64" in cli("models").stdout


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "tracekit", "--help"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported and not imported & {
        "numpy",
        "numba",
        "polars",
        "pyarrow",
        "pydantic",
        "altair",
    }


def test_the_list_of_commands_is_not_cut_short_and_a_slip_finds_the_nearest(cli):
    assert "..." not in cli("--help").stdout.partition("Commands:")[2]
    wrong = cli("relay")
    assert wrong.exit_code == 2 and "did you mean 'replay'" in wrong.stderr
