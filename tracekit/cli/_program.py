"""What `capture` and `measure` share: a program to run, and a choice of its launches."""

from collections.abc import Callable
from typing import Any

import click

from tracekit.cli._options import selection_options

# The program's own options are not ours, with or without `--`.
SETTINGS = {"allow_interspersed_args": False}


def program_options(function: Callable[..., Any]) -> Callable[..., Any]:
    output = click.option(
        "-o", "--output", required=True, type=click.Path(dir_okay=False), help="The file to write."
    )
    program = click.argument(
        "program", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED
    )
    nvtx = click.option(
        "--nvtx", metavar="NAME", help="Only launches inside NVTX ranges of this name, numbered from 1."
    )
    profiler = click.option(
        "--cuda-profiler",
        is_flag=True,
        help="Only launches between cudaProfilerStart and cudaProfilerStop, numbered from 1.",
    )
    return program(output(selection_options(nvtx(profiler(function)))))
