import pytest

from tracekit import InputError, open_trace, read_trace


def test_writes_a_trace_that_names_its_parameters(cli, tmp_path):
    result = cli("generate", "SGEMM: N=128, kwi=8,", "--gpu", "gtx680", "-o", tmp_path / "t.arrow")
    assert result.exit_code == 0
    launch = read_trace(tmp_path / "t.arrow")[0].launch
    assert launch.origin == "generated"
    assert {"generator": "sgemm", "k": "128", "kwi": "8", "sa": "1"}.items() <= launch.parameters.items()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("sgem:n=64", "did you mean 'sgemm'"),
        ("sgemm", "n has no default"),
        ("sgemm:n=64,mwgg=8", "did you mean 'mwg'"),
        ("sgemm:n=0", "n must be a whole number from 1"),
        ("sgemm:n=64,n=32", "n is given twice"),
        ("sgemm:n", "write key=value"),
        ("sgemm:n=64,vwm=3", "vwm must be one of 1, 2, 4, 8"),
        ("sgemm:n=64,vwm=8", "mwg (64) must be a multiple of mdimc * vwm (128)"),
        ("sgemm:n=64,kwg=256", "bytes of shared memory"),
        ("sgemm:n=2000000000", "the limit is"),
        ("sgemm:n=64,mwg=65536,nwg=65536,sa=0,sb=0", "unrolls to over"),
        ("sgemm-textbook:n=100", "multiple of tile"),
        ("loads:warps=33", "1056 threads"),
        ("missing.py:kernel:n=1", "cannot read missing.py"),
    ],
)
def test_bad_specs_name_the_constraint(cli, tmp_path, spec, message):
    result = cli("generate", spec, "--gpu", "gtx680", "-o", tmp_path / "t.arrow")
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr


def test_an_error_in_a_users_generator_gives_its_line(cli, tmp_path):
    (tmp_path / "mine.py").write_text("def broken(gpu, n=1):\n    return n / 0\n")
    result = cli("generate", f"{tmp_path}/mine.py:broken", "--gpu", "k20", "-o", tmp_path / "t.arrow")
    assert result.exit_code == 2
    assert "mine.py, line 2: ZeroDivisionError" in result.stderr


def test_a_spec_opens_as_a_trace_only_with_a_gpu():
    assert [kernel.launch.number for kernel in open_trace("symv:n=64", "k40c")] == [1, 2]
    with pytest.raises(InputError, match="needs a GPU"):
        open_trace("symv:n=64")
