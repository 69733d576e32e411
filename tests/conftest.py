from pathlib import Path

import pytest
from click.testing import CliRunner

from tracekit.cli import main

ROOT = Path(__file__).parent.parent


@pytest.fixture
def shared():
    """The folder of outside traces and measurements beside the checkout."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder


@pytest.fixture
def cli():
    """Runs a tracekit command in this process; the result has exit_code, stdout and stderr."""
    return lambda *arguments: CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
