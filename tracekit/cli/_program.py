"""What `capture` and `measure` share: a program to run, and a choice of its launches."""

from collections.abc import Callable
from typing import Any

import click

# The program's own options are not ours, with or without `--`.
SETTINGS = {"allow_interspersed_args": False}


def program_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for decorate in (
        click.option("--launches", metavar="RANGE", help="Only these launches, from 1: 5, 5-8, 5- or -8."),
        click.option(
            "--kernel", metavar="PATTERN", help="Only kernels whose name holds this regular expression."
        ),
        click.option(
            "-o", "--output", required=True, type=click.Path(dir_okay=False), help="The file to write."
        ),
        click.argument("program", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED),
    ):
        function = decorate(function)
    return function
