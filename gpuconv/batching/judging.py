"""Whether an input is converted, skipped or refused."""

import os
from contextlib import suppress
from typing import Literal, NamedTuple

from gpuconv.batching.orders import Order, Task
from gpuconv.batching.outputs import condition, in_the_way
from gpuconv.batching.record import Entry
from gpuconv.batching.settings import difference

_COMPARED_BYTES = 2**18
_REMEDY = "Add --overwrite to replace it, or choose another output."


class Verdict(NamedTuple):
    action: Literal["convert", "skip", "refuse"]
    reason: str
    # Whether it holds only if the options, which are not those of before, come to the same settings for this input.
    provisional: bool = False


def judge(order: Order, task: Task, entry: Entry | None) -> Verdict:
    """From the record and the disk, without opening the input."""
    root, output = order.root, task.output
    found = condition(root, entry) if entry else "absent"
    if not entry or found == "absent":
        if obstacle := in_the_way(root, output):
            return _unless_overwriting(order, f"{obstacle} exists, and no batch to this folder made it", "replaced")
        return Verdict("convert", "lost" if entry else "new")
    shown, changed = root + output.shown, entry.source != task.source
    if found == "altered":
        return _unless_overwriting(order, f"{shown} has been changed since gpuconv wrote it", "altered")
    if entry.state == "started":
        return Verdict("convert", "unfinished")
    moved = entry.input != task.path and entry.relative != os.path.relpath(task.path, root)
    if moved and (changed or _starts_otherwise(entry.input, task.path)):
        return _unless_overwriting(order, f"{shown} was made from another input, {entry.input}", "another input")
    provisional = (entry.options, entry.pattern) != (order.digest, output.pattern)
    if changed or found == "broken":
        return Verdict("convert", "source changed" if changed else "incomplete", provisional)
    return Verdict("skip", "up to date", provisional)


def _starts_otherwise(earlier: str, path: str) -> bool:
    """Raw frames from one archive may all have one size and one time."""
    with suppress(OSError), open(earlier, "rb") as one, open(path, "rb") as other:
        return one.read(_COMPARED_BYTES) != other.read(_COMPARED_BYTES)
    return False


def of_other_settings(order: Order, task: Task) -> Verdict:
    finding = f"{order.root}{task.output.shown} was made with other settings{difference(task.flags, order.flags)}"
    return _unless_overwriting(order, finding, "other settings")


def _unless_overwriting(order: Order, finding: str, reason: str) -> Verdict:
    return Verdict("convert", reason) if order.options.overwrite else Verdict("refuse", f"{finding}. {_REMEDY}")
