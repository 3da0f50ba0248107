"""Click's view of the options that the library declares."""

from collections import defaultdict
from typing import Any

import click

from gpuconv.options import DECLARATIONS, flag


class GroupedOption(click.Option):
    def __init__(self, names: list[str], group: str, **settings: Any) -> None:
        super().__init__(names, **settings)
        self.group = group


def json_option() -> GroupedOption:
    return GroupedOption(
        ["--json", "as_json"], "Reporting", is_flag=True, help="Print one JSON object on standard output."
    )


def conversion_options() -> list[GroupedOption]:
    """Values stay text here: the library parses them, as it does for Python callers."""
    return [
        *(
            GroupedOption(
                [flag(name)],
                declared.group,
                is_flag=None if declared.arguments else True,  # False would refuse a value that starts with a minus
                nargs=declared.arguments or 1,
                metavar=declared.metavar,
                help=declared.help,
            )
            for name, declared in DECLARATIONS.items()
        ),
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
