"""What passes between a batch and whoever converts its inputs, on this machine or another."""

import os
import secrets
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

from gpuconv.batching.record import Entry
from gpuconv.batching.settings import digest, given_flags
from gpuconv.batching.template import Output
from gpuconv.errors import InputError, unopened
from gpuconv.options.parsers import LayerArgument
from gpuconv.options.table import FILE_OPTIONS, Options
from gpuconv.sources.stills.listing import is_sequence, list_sequence, pattern_of

# "busy": another batch is at that output. "fatal": no further input should be tried.
Action = Literal["converted", "skipped", "failed", "busy", "fatal"]


@dataclass(frozen=True, eq=False)
class Order:
    """What all the inputs share. Its paths are absolute, since a worker has a working folder of its own."""

    root: str  # it ends in a slash
    options: Options
    flags: Mapping[str, Any]
    digest: str
    shown: Mapping[str, str]  # the other files that are read, as they were given
    source: tuple[int, ...]  # their stamps
    # A worker keeps a workshop for each pickled order, and one batch must not get another's, which may be stopped.
    token: str = field(default_factory=lambda: secrets.token_hex(8))

    @classmethod
    def of(cls, root: str, options: Options) -> Self:
        shown: dict[str, str] = {}

        def placed(value: Any) -> Any:
            if isinstance(value, str):
                shown[path := os.path.join(os.getcwd(), value)] = value
                return path
            if isinstance(value, LayerArgument):
                return LayerArgument(placed(value.source))
            return tuple(map(placed, value)) if isinstance(value, tuple) else value

        files = {name: placed(getattr(options, name)) for name in FILE_OPTIONS}
        source = tuple(number for path, name in shown.items() for number in _stamp_of_layer(path, name))
        flags = given_flags(options)
        return cls(os.path.join(os.getcwd(), root, ""), replace(options, **files), flags, digest(flags), shown, source)


def stamp(path: str, name: str) -> tuple[int, int]:
    """Its size and modification time."""
    try:
        found = os.stat(path)
    except OSError as error:
        raise unopened(name, error) from None
    if not stat.S_ISREG(found.st_mode):
        raise InputError(f"{name} is no plain file, so a batch could not resume it. Use gpuconv convert.")
    return found.st_size, found.st_mtime_ns


def _stamp_of_layer(path: str, name: str) -> tuple[int, int]:
    """A sequence of images has the sum of their sizes, and the latest of their times."""
    if not is_sequence(path):
        return stamp(path, name)
    sizes, times = zip(*(stamp(str(one), str(one)) for one in list_sequence(path, pattern_of(path))), strict=True)
    return sum(sizes), max(times)


class Task(NamedTuple):
    shown: str
    path: str
    source: tuple[int, ...]  # the input's stamp, and then the order's
    output: Output
    # What the record said of the output when it had the length `since`, and the flags that it was made with.
    entry: Entry | None = None
    since: int = 0
    flags: Mapping[str, Any] | None = None
    threads: int = 1


class Outcome(NamedTuple):
    action: Action
    detail: str = ""  # the reason, or the error
    frames: int = 0
    bytes: int = 0
    stages: Mapping[str, float] = {}
    device: str | None = None
    warnings: tuple[str, ...] = ()
    device_warnings: tuple[str, ...] = ()  # which are of no one input
    unfitting: Mapping[str, str] = {}  # the options that did not fit this input, and why
    notes: tuple[str, ...] = ()
