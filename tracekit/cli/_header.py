"""The options of every command that reads a tracer's text."""

from collections.abc import Callable
from typing import Any

import click

_OPTIONS = (
    click.option("--registers", type=int, help="Registers a thread, in place of the trace's own (nregs)."),
    click.option(
        "--shared-bytes", type=int, help="Shared memory a block, in place of the trace's own (shmem)."
    ),
    click.option(
        "--architecture", type=int, help="What the code was compiled for, such as 90 (binary version)."
    ),
    click.option("--partial", is_flag=True, help="Accept a kernel file whose end is missing."),
)


def header_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the keyword arguments that `open_trace` and `import_trace` share."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
