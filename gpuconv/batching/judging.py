"""Whether an input is converted, skipped or refused."""

import os
from contextlib import suppress
from typing import Literal, NamedTuple

from gpuconv.batching.orders import Order, Task
from gpuconv.batching.outputs import condition, in_the_way
from gpuconv.batching.record import Entry
from gpuconv.batching.settings import difference
from gpuconv.batching.unfinished import settled

_COMPARED_BYTES = 2**18
_REMEDY = "Add --overwrite to replace it, or choose another output."


class Verdict(NamedTuple):
    action: Literal["convert", "repair", "skip", "refuse"]  # to repair is to write only the lost frames
    reason: str
    # Whether it holds only if the options, which are not those of before, come to the same settings for this input.
    provisional: bool = False
    own: bool = False  # whether what is on the disk is known to be an earlier batch's output


def judge(order: Order, task: Task, entry: Entry | None) -> Verdict:
    """From the record and the disk, without opening the input."""
    root, output = order.root, task.output
    if entry and entry.state == "started":  # only for now: a worker settles it, and judges again
        is_new, entry = not entry.earlier, settled(root, entry)
        if entry.state == "gone" and is_new:
            return Verdict("convert", "unfinished")
        return judge(order, task, entry if entry.state == "done" else None)._replace(provisional=True)
    found = condition(root, entry) if entry else "absent"
    if not entry or found == "absent":
        if obstacle := in_the_way(root, output):
            return _unless_overwriting(order, f"{obstacle} exists, and no batch to this folder made it", "replaced")
        return Verdict("convert", "lost" if entry else "new")
    shown = root + output.shown
    if found == "altered":
        return _unless_overwriting(order, f"{shown} has been changed since gpuconv wrote it", "altered")
    return _judge_own(order, task, entry, is_whole=found == "whole")._replace(own=True)


def _judge_own(order: Order, task: Task, entry: Entry, *, is_whole: bool) -> Verdict:
    shown, changed = order.root + task.output.shown, entry.source != task.source
    moved = entry.input != task.path and entry.relative != os.path.relpath(task.path, order.root)
    if moved and (changed or _starts_otherwise(entry.input, task.path)):
        return _unless_overwriting(order, f"{shown} was made from another input, {entry.input}", "another input")
    if changed and order.options.overwrite:
        return Verdict("convert", "source changed")
    if changed:
        if entry.source[:2] == task.source[:2]:
            finding = "A picture or video that the options name has changed"
        else:
            finding = f"{task.shown} has changed, or is another file with the same name,"
        return Verdict(
            "refuse",
            f"{finding} since {shown} was made. To keep both, choose another output. To replace it, add --overwrite.",
        )
    if entry.damaged and not order.options.keep_going:
        finding = f"{task.shown} is damaged, and {shown} holds only what --keep-going could take of it."
        if order.options.overwrite:
            return Verdict("convert", "made from a damaged input")
        return Verdict("refuse", f"{finding} Add --keep-going to accept that, or fix the input and add --overwrite.")
    provisional = (entry.options, entry.pattern) != (order.digest, task.output.pattern)
    if is_whole:
        return Verdict("skip", "up to date", provisional)
    return Verdict("repair" if entry.pattern else "convert", "incomplete", provisional)


def _starts_otherwise(earlier: str, path: str) -> bool:
    """Raw frames from one archive may all have one size and one time."""
    with suppress(OSError), open(earlier, "rb") as one, open(path, "rb") as other:
        return one.read(_COMPARED_BYTES) != other.read(_COMPARED_BYTES)
    return False


def of_other_settings(order: Order, task: Task) -> Verdict:
    finding = f"{order.root}{task.output.shown} was made with other settings{difference(task.flags, order.flags)}"
    return _unless_overwriting(order, finding, "other settings")._replace(own=True)


def _unless_overwriting(order: Order, finding: str, reason: str) -> Verdict:
    return Verdict("convert", reason) if order.options.overwrite else Verdict("refuse", f"{finding}. {_REMEDY}")
