import json
import shutil
from pathlib import Path

from tracekit import Results

VECADD = Path(__file__).parents[2] / "traces" / "h100" / "vecadd_small"


def kernels(cli, path):
    return json.loads(cli("info", path, "--json").stdout)["kernels"]


def test_import_and_export_keep_the_profilers_instruction_count(cli, tmp_path):
    trace, folder = tmp_path / "my trace.arrow", tmp_path / "text"
    assert cli("import", VECADD, "-o", trace, "--registers", 40).exit_code == 0
    assert cli("export", trace, "--format", "accelsim", "-o", folder).exit_code == 0
    (measured,) = kernels(cli, VECADD / "ncu-1.csv")
    for path in trace, folder, folder / "kernelslist.g", folder / "kernel-1.traceg":
        (kernel,) = kernels(cli, path)
        assert (kernel["warp_instructions"], kernel["registers"]) == (measured["warp_instructions"], 40)
    assert f"{measured['warp_instructions']:,}" in cli("info", trace).stdout
    assert f"{measured['cycles']:,}" in cli("info", VECADD / "ncu-1.csv").stdout


def test_info_on_results_lists_only_what_is_known(cli, tmp_path):
    Results._from_rows([{"launch": 1, "name": "k[0]", "cycles": 1234}]).write(tmp_path / "run.arrow")
    assert kernels(cli, tmp_path / "run.arrow") == [{"launch": 1, "name": "k[0]", "cycles": 1234}]
    assert "k[0]" in cli("info", tmp_path / "run.arrow").stdout


def test_a_failed_import_keeps_the_earlier_output(cli, tmp_path):
    (tmp_path / "out.arrow").write_text("earlier")
    for source in tmp_path / "absent", tmp_path, VECADD / "ncu-1.csv":
        result = cli("import", source, "-o", tmp_path / "out.arrow")
        assert result.exit_code == 2 and str(source) in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_import_does_not_replace_its_source(cli, tmp_path):
    folder = shutil.copytree(VECADD, tmp_path / "copy")
    result = cli("import", folder, "-o", folder / "kernel-1.traceg.xz")
    assert result.exit_code == 2 and "would replace an input" in result.stderr


def test_info_lists_each_row_of_a_table_and_takes_column_names(cli, tmp_path):
    (tmp_path / "times.csv").write_text("n,elapsed\n128,2\n64,0.5\n")
    listed = json.loads(cli("info", tmp_path / "times.csv", "--column", "elapsed=time_ms", "--json").stdout)
    assert [(each["parameters"], each["time_s"]) for each in listed["kernels"]] == [
        ({"n": "128"}, 0.002),
        ({"n": "64"}, 0.0005),
    ]
