import click

from tracekit.cli._output import progress_bar
from tracekit.cli._program import SETTINGS, program_options


@click.command("capture", context_settings=SETTINGS)
@program_options
@click.option(
    "--counts/--no-counts",
    default=True,
    help="Run the program again under Nsight Compute, to settle the paths that raise no event (the default).",
)
@click.option("--buffer-mib", default=4096, show_default=True, help="GPU memory for one kernel's records.")
def command(
    program: tuple[str, ...],
    output: str,
    kernel: str | None,
    launches: str | None,
    counts: bool,
    buffer_mib: int,
) -> None:
    """Trace a program's kernels on a real GPU. The program needs no rebuild, and runs twice.

    \b
    Example:
      tracekit capture -o app.arrow --launches 1-20 -- python train.py
    """
    from contextlib import ExitStack
    from functools import cache

    from tracekit.files import check_not_an_input
    from tracekit.sources.capture.run import capture

    check_not_an_input(output, program)
    with ExitStack() as stack:
        bar = cache(lambda: stack.enter_context(progress_bar()))  # not while the program has the terminal
        trace = capture(
            program,
            output,
            kernel=kernel,
            launches=launches,
            counts=counts,
            buffer_mib=buffer_mib,
            progress=lambda label, done: bar()(label, done),
        )
    click.echo(f"{output}: {len(trace)} launches", err=True)
