"""Shell completion, beyond the commands and flags that click offers."""

from collections.abc import Collection

import click
from click.shell_completion import BashComplete, CompletionItem, add_completion_class


def files(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    """Leaves it to the shell's own completion of file names."""
    return [CompletionItem(typed, type="file")]


def named(names: Collection[str], context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    return [name for name in names if name.startswith(typed.lower())]


@add_completion_class
class _Bash(BashComplete):
    def get_completion_args(self) -> tuple[list[str], str]:
        """Bash makes three words of `10:20`, and of `--fit=cover`."""
        words, typed = super().get_completion_args()
        joined = "\0".join(words).replace("\0:\0", ":").split("\0")
        return [word for word in joined if word != "="] if words else [], "" if typed == "=" else typed
