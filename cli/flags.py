"""Builds click's options from the library's table of options."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import click

from gpuconv.cli.completion import complete_file, complete_name
from gpuconv.options.table import COMMAND_OPTIONS, DECLARATIONS, Declaration, flag

# A user who repeats one of these flags expects both operations, so two different values are an error. Any other flag is
# a setting, and its last value is used.
_OPERATIONS = ("rotate", "flip", "crop", "center_crop", "warp", "blend", "overlay")
_FILE_METAVARS = ("PATH", "FILE", "VIDEO")


class GroupedOption(click.Option):
    """An option that --help lists under the heading `group`."""

    def __init__(self, names: list[str], group: str, **settings: Any) -> None:
        super().__init__(names, **settings)
        self.group = group


def json_option() -> GroupedOption:
    """Return the option --json."""
    help = "Print the result as one JSON object on standard output."
    return GroupedOption(["--json", "as_json"], "Reporting", is_flag=True, help=help)


def template_option() -> GroupedOption:
    """Return the option --output of `batch`."""
    help = "Write each input to the path that this template gives, such as 'frames/{name}/%06d.jpg'."
    return GroupedOption(
        ["--output", "-o"], "Batch", metavar="TEMPLATE", required=True, help=help, shell_complete=complete_file
    )


def _only_value(context: click.Context, option: click.Parameter, values: tuple[object, ...]) -> object:
    """Return the value of an option that may be repeated only with the same value."""
    if len(set(values)) > 1 and not context.resilient_parsing:
        remedy = " To flip in both directions, use --rotate 180." if option.name == "flip" else ""
        raise click.UsageError(f"{option.opts[0]} is given more than once, but can be used only once.{remedy}", context)
    return values[0] if values else None


def declared_options(names: Collection[str], table: Mapping[str, Declaration] = DECLARATIONS) -> list[GroupedOption]:
    """Return the named options of a table.

    Their values stay text here. The library parses them, as it does for callers in Python.
    """
    return [_option(name, declaration) for name, declaration in table.items() if name in names]


def _option(name: str, declaration: Declaration) -> GroupedOption:
    takes_file = (declaration.metavar or "").startswith(_FILE_METAVARS)
    return GroupedOption(
        [flag(name)],
        declaration.group,
        is_flag=None if declaration.arguments else True,  # False would refuse a value that starts with a minus.
        nargs=declaration.arguments or 1,
        multiple=name in _OPERATIONS,
        callback=_only_value if name in _OPERATIONS else None,
        metavar=declaration.metavar,
        help=declaration.help,
        shell_complete=complete_file if takes_file else partial(complete_name, declaration.names),
    )


def own_options(command: str) -> list[GroupedOption]:
    """Return the options that only this command has."""
    return declared_options(COMMAND_OPTIONS[command], COMMAND_OPTIONS[command])


def conversion_options() -> list[GroupedOption]:
    """Return the options that `convert`, `batch` and `verify` share."""
    help = "Do not show progress or the summary. Warnings and errors are still shown."
    quiet = GroupedOption(["--quiet", "-q"], "Reporting", is_flag=True, help=help)
    return [*declared_options(DECLARATIONS), json_option(), quiet]


class GroupedCommand(click.Command):
    """A command whose --help lists the options under the headings of their groups."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                groups[getattr(parameter, "group", "Reporting")].append(record)
        for group, records in groups.items():
            with formatter.section(group):
                formatter.write_dl(records)
