"""Click's view of the options that the library declares."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import click

from gpuconv.cli.completing import files, named
from gpuconv.options.table import COMMAND_OPTIONS, DECLARATIONS, Declaration, flag

# Whoever repeats one of these wants both done. Any other flag is a setting, and its last value stands.
_OPERATIONS = ("rotate", "flip", "crop", "warp", "blend", "overlay")
_FILES = ("PATH", "FILE", "VIDEO")


class GroupedOption(click.Option):
    def __init__(self, names: list[str], group: str, **settings: Any) -> None:
        super().__init__(names, **settings)
        self.group = group


def json_option() -> GroupedOption:
    return GroupedOption(
        ["--json", "as_json"], "Reporting", is_flag=True, help="Print one JSON object on standard output."
    )


def template_option() -> GroupedOption:
    help = "Where each input goes, such as 'frames/{name}/%06d.jpg'."
    return GroupedOption(
        ["--output", "-o"], "Batch", metavar="TEMPLATE", required=True, help=help, shell_complete=files
    )


def _only_value(context: click.Context, option: click.Parameter, values: tuple[object, ...]) -> object:
    if len(set(values)) > 1 and not context.resilient_parsing:
        remedy = " Both flips are --rotate 180." if option.name == "flip" else ""
        raise click.UsageError(f"{option.opts[0]} is given more than once, and only one can apply.{remedy}", context)
    return values[0] if values else None


def declared_options(names: Collection[str], table: Mapping[str, Declaration] = DECLARATIONS) -> list[GroupedOption]:
    """Values stay text here: the library parses them, as it does for Python callers."""
    return [
        GroupedOption(
            [flag(name)],
            declared.group,
            is_flag=None if declared.arguments else True,  # False would refuse a value that starts with a minus
            nargs=declared.arguments or 1,
            multiple=name in _OPERATIONS,
            callback=_only_value if name in _OPERATIONS else None,
            metavar=declared.metavar,
            help=declared.help,
            shell_complete=files if (declared.metavar or "").startswith(_FILES) else partial(named, declared.names),
        )
        for name, declared in table.items()
        if name in names
    ]


def own_options(command: str) -> list[GroupedOption]:
    return declared_options(COMMAND_OPTIONS[command], COMMAND_OPTIONS[command])


def conversion_options() -> list[GroupedOption]:
    return [
        *declared_options(DECLARATIONS),
        json_option(),
        GroupedOption(
            ["--quiet", "-q"], "Reporting", is_flag=True, help="No progress or summary; only warnings and errors."
        ),
    ]


class GroupedCommand(click.Command):
    """Lists its options under their groups."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                groups[getattr(parameter, "group", "Reporting")].append(record)
        for group, records in groups.items():
            with formatter.section(group):
                formatter.write_dl(records)
