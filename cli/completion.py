"""Completes file names and the values of options in the shell. Click itself completes commands and flags."""

from collections.abc import Collection

import click
from click.shell_completion import BashComplete, CompletionItem, add_completion_class


def complete_file(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    """Tell the shell to use its own completion of file names."""
    return [CompletionItem(typed, type="file")]


def complete_name(names: Collection[str], context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    """Return the names that start with what was typed, in either case."""
    return [name for name in names if name.startswith(typed.lower())]


@add_completion_class
class _Bash(BashComplete):
    def get_completion_args(self) -> tuple[list[str], str]:
        """Undo the way in which Bash splits `10:20` and `--fit=cover` into three words each."""
        words, typed = super().get_completion_args()
        joined = "\0".join(words).replace("\0:\0", ":").split("\0")
        return [word for word in joined if word != "="] if words else [], "" if typed == "=" else typed
