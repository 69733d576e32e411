"""Options that several commands share."""

from collections.abc import Collection
from typing import Any

import click


def _parse_settings(ctx: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    settings = {}
    for setting in given:
        key, equals, value = setting.partition("=")
        if not (key.strip() and equals):
            raise click.BadParameter(f"write KEY=VALUE, not {setting!r}")
        settings[key.strip()] = value.strip()
    return settings


gpu_option = click.option(
    "--gpu", required=True, metavar="GPU", help="A card from `tracekit gpus`, or a GPU file."
)
set_option = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_parse_settings,
    help="Override a GPU figure (l2.bytes) or a model's parameter (mshr.entries). Repeatable.",
)
caches_option = click.option(
    "--caches",
    type=click.Choice(["cold", "carry", "warm"], case_sensitive=False),
    help="L2 before each kernel: flushed (the default), as the last kernel left it, or holding its data.",
)


def model_options(command: Any) -> Any:
    for name in ("mshr", "scheduler"):
        help_text = "A name from `tracekit models`, or FILE.py:CLASS. Default: the card's own."
        command = click.option(f"--{name}", metavar="MODEL", help=help_text)(command)
    return command


def selection_options(command: Any) -> Any:
    launches = click.option(
        "--launches", metavar="RANGE", help="Only these launch numbers, such as 3 or 1,4-6."
    )
    kernel = click.option(
        "--kernel",
        metavar="PATTERN",
        help="Only kernels whose name has this text, wildcard or regular expression.",
    )
    return kernel(launches(command))


def refuse_options(names: Collection[str], reason: str) -> None:
    """Fail if the user gave any of these."""
    context = click.get_current_context()
    for option in context.command.params:
        if (
            option.name in names
            and context.get_parameter_source(option.name) is click.core.ParameterSource.COMMANDLINE
        ):
            raise click.UsageError(f"{option.opts[-1]} {reason}")
