"""`tracekit diff`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from tracekit.cli._output import console, json_option, print_json

if TYPE_CHECKING:
    from tracekit.analysis.diff import Diff
    from tracekit.report.tables import Table as TextTable

GATE_FAILED = 1
ROWS_SHOWN = 30


def _assignments(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    for text in texts:
        if "=" not in text[1:]:
            raise click.BadParameter(f"{text!r} is not of the form NAME=VALUE")
    return dict(text.split("=", 1) for text in texts)


def print_table(table: TextTable, most: int = ROWS_SHOWN) -> None:
    from rich import box
    from rich.table import Table

    out = console()
    shown = Table(title=table.title, title_justify="left", box=box.SIMPLE_HEAD, min_width=len(table.title))
    for header in table.frame.columns:
        shown.add_column(header, justify="right" if header in table.right else "left", overflow="fold")
    for row in table.frame.head(most).iter_rows():
        shown.add_row(*row)
    out.print(shown)
    if table.frame.height > most:
        out.print(f"  … and {table.frame.height - most:,} more; --json lists them all\n")


def _print(found: Diff) -> None:
    from tracekit.report import diff_tables

    for table in diff_tables.tables(found):
        print_table(table)
    console().print(diff_tables.headline(found))


@click.command()
@click.argument("results")
@click.argument("measurements", nargs=-1, required=True)
@click.option("--metric", metavar="NAME", help="The metric to gate.  [default: cycles, else time_s]")
@click.option("--max-error", type=float, metavar="PERCENT", help="Fail above this mean absolute error.")
@click.option("--max-kernel-error", type=float, metavar="PERCENT", help="Fail if any kernel is off by more.")
@click.option("--allow-unmatched", is_flag=True, help="Pass although kernels or rows have no partner.")
@click.option("--allow-missing-metric", is_flag=True, help="Pass although some pairs lack the metric.")
@click.option("--allow-other-card", is_flag=True, help="Pass although another card was measured.")
@click.option("--where", multiple=True, metavar="CONDITION", help="Keep rows like impl=MAGMA or 'n>=1000'.")
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="OLD=NEW",
    callback=_assignments,
    help="Read a column as a parameter or metric; OLD= leaves it out.",
)
@click.option(
    "--constant",
    "constants",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_assignments,
    help="Add what the table leaves unsaid, such as n=2048 or gpu=gtx680.",
)
@click.option("--sum-kernels", is_flag=True, help="A row measures all the kernels of a routine together.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="For a file where 1.234 is ambiguous.")
@click.option("-o", "--output", metavar="PAGE.html", help="Write an offline page of charts.")
@json_option
def command(
    results: str, measurements: tuple[str, ...], output: str | None, as_json: bool, **options: Any
) -> None:
    """Compare a replay with measurements, or with another replay.

    MEASUREMENTS are Nsight Compute or nvprof CSV files, plain tables or files from `measure`. Repeats give
    their median. A results file in their place is a baseline. A failed gate exits with status 1.

    \b
    Examples:
      tracekit diff run.arrow ncu-1.csv ncu-2.csv ncu-3.csv --max-error 15 -o diff.html
      tracekit diff symv.arrow ssymv.csv --where impl=MAGMA --where uplo=Lower --sum-kernels
      tracekit diff gto.arrow lrr.arrow
    """
    from pathlib import Path

    from tracekit.analysis.diff import diff
    from tracekit.errors import InputError, warn

    if output and Path(output).resolve() in [Path(path).resolve() for path in (results, *measurements)]:
        raise InputError(f"the page would overwrite its input {output}")
    found = diff(results, measurements, **options)
    if output:
        from tracekit.report.diff import diff_page

        diff_page(found).write(output)
    if as_json:
        print_json(found.to_dict())
    else:
        _print(found)
    for caveat in found.caveats:
        warn(caveat)
    for failure in found.failures:
        click.echo(f"gate failed: {failure}", err=True)
    if found.failures:
        sys.exit(GATE_FAILED)
