"""How commands print: results on standard output, progress on standard error."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rich.console import Console

    from tracekit.report.tables import Table as TextTable

ROWS_SHOWN = 30
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")


def print_json(document: dict[str, Any]) -> None:
    click.echo(json.dumps(document, indent=2, allow_nan=False))


def console() -> Console:
    """Standard output. Markup is off, because kernel names hold brackets."""
    from rich.console import Console

    terminal = Console()
    return Console(markup=False, highlight=False, emoji=False, width=None if terminal.is_terminal else 120)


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


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yield a function of a label and the fraction done. It draws only on a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    errors = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(
        *columns, TimeElapsedColumn(), console=errors, transient=True, disable=not errors.is_terminal
    ) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda label, done: bar.update(task, description=label[:50], completed=done)
