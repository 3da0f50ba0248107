"""Rewrites the table of options in docs/commands.md from their declarations: make docs"""

import re
from pathlib import Path

from gpuconv.cli.flags import conversion_options, own_options
from gpuconv.options.table import COMMAND_OPTIONS

PAGE = Path(__file__).with_name("commands.md")


def updated_page() -> str:
    grouped = [(option.group, option) for option in conversion_options()]
    grouped += [(f"`{command}`", option) for command in COMMAND_OPTIONS for option in own_options(command)]
    rows = [
        f"| {group} | `{usage}` | {option.help} |\n"
        for group, option in grouped
        for usage in [f"{option.opts[0]} {option.metavar or ''}".strip().replace("|", r"\|")]
    ]
    head = "| Group | Option | Meaning |\n|---|---|---|\n"
    page, tables = re.subn(re.escape(head) + r"(\|.*\n)*", lambda _: head + "".join(rows), PAGE.read_text("utf-8"))
    assert tables == 1
    return page


if __name__ == "__main__":
    PAGE.write_text(updated_page(), "utf-8")
