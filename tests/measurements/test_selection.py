import pytest

from tracekit import InputError

TABLE = "Impl,Input Size,tile,ms\nMAGMA,100,8,1\nMAGMA,1000,16,2\nCUBLAS,1000,32,3\n"


@pytest.mark.parametrize(
    ("where", "lines"),
    [
        ("impl=magma", [2, 3]),
        ("IMPL != MAGMA", [4]),
        ("tile=8.0|32", [2, 4]),
        (["Input Size>=1000", "impl=MAGMA"], [3]),
        ("n<1e3", [2]),
        ("n/(tile*tile)>1.6", [3]),
        ("k=5", [2, 3, 4]),
    ],
)
def test_where(read_text, where, lines):
    frame = read_text(TABLE, where=where, columns={"Input Size": "n"}, constants={"k": 5})
    assert frame["line"].to_list() == lines


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "impl=magna"}, "no row meets 'impl=magna'; impl is MAGMA, CUBLAS"),
        ({"where": "tiles=8"}, "did you mean 'tile'"),
        ({"where": "tile>big"}, "needs a number"),
        ({"where": "tile**/>1"}, "neither a column nor arithmetic"),
        ({"where": "tile"}, "cannot read the condition"),
        ({"constants": {"tile": 8}}, "data.csv:3: tile is '16' here"),
    ],
)
def test_bad_options(read_text, options, message):
    with pytest.raises(InputError, match=message):
        read_text(TABLE, **options)


def test_constants_name_the_card_and_parameters(read_text):
    frame = read_text("ms\n1\n", constants={"gpu": "gtx680", "N": 2048})
    assert frame.select("device", "parameters").row(0) == ("gtx680", [{"key": "n", "value": "2048"}])
