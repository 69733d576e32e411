from pathlib import Path

import pytest

from tracekit import read_measurements


@pytest.fixture
def files():
    return Path(__file__).parent / "files"


@pytest.fixture
def read_text(tmp_path):
    def read(text, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_measurements(path, **options)

    return read


@pytest.fixture
def values():
    """The metrics of a frame's first launch or kernel, as a dict."""

    def of_first(frame):
        first = frame.filter(name=frame["name"][0]) if frame["name"][0] else frame
        return dict(first.unique("metric", keep="first").select("metric", "value").iter_rows())

    return of_first
