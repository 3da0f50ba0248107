"""Writes sets of frames and packets in FFmpeg's expression language."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from gpuconv.model.selection import MIN_SLACK, ROUNDING_TIME_BASE, Selection

# A set is written as a bit mask for each window of so many numbers. A mask must be exact as a double.
WINDOW = 48
# Linux limits one argument of a command to 128 KiB. A set whose masks change at most so often always fits.
MAX_PIECES = 2400


def fits(numbers: Iterable[int]) -> bool:
    """Return whether `member_of` can write this set of rising numbers."""
    return len(_pieces(numbers)) <= MAX_PIECES


def member_of(numbers: Iterable[int], variable: str) -> str:
    """Return an expression that is 1 if `variable` is one of these rising numbers, and otherwise 0."""

    def mask_in(pieces: Sequence[tuple[int, int]]) -> str:  # This is a binary search.
        if not (half := len(pieces) // 2):
            return str(pieces[0][1])
        return f"if(lt({variable},{pieces[half][0] * WINDOW}),{mask_in(pieces[:half])},{mask_in(pieces[half:])})"

    return f"mod(floor({mask_in(_pieces(numbers))}/2^mod({variable},{WINDOW})),2)"


def _pieces(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """Return each window at which the mask changes, with the new mask."""
    masks = {0: 0}
    for number in numbers:
        window, bit = divmod(number, WINDOW)
        masks[window] = masks.get(window, 0) | 1 << bit
        masks.setdefault(window + 1, 0)
    return [(window, mask) for window, mask in masks.items() if mask != masks.get(window - 1, 0) or not window]


def expressible(selection: Selection) -> Selection:
    """Return a selection that `selection_expression` can write, and that has at least the frames of this one."""
    if selection.needs_total or selection.times:
        return Selection()
    if selection.indices and not fits(selection.indices):
        return Selection(selection.start, selection.stop)
    return replace(selection, limit=None)


def selection_expression(selection: Selection) -> str:
    """Return `FrameSelector.take` as an expression for the `select` filter, in the same double-precision arithmetic.

    This is for a run that decodes every frame. The expression is empty if every frame is selected. For --fps, variable
    0 counts the intervals that already have a frame, and variable 1 holds the start of the first interval.
    """
    slack = f"(if(lte(TB,{ROUNDING_TIME_BASE}),TB/2)+{MIN_SLACK!r})"
    seconds = f"((pts-start_pts)*TB+{slack})"
    conditions = []
    if selection.indices is not None:
        conditions.append(member_of(selection.indices, "n"))
    if selection.start:
        conditions.append(f"gte(n,{selection.start})")
    if selection.step > 1:
        conditions.append(f"not(mod(n-{selection.start},{selection.step}))")
    if selection.begin:
        conditions.append(f"gte({seconds},{float(selection.begin)!r})")
    if selection.end:
        conditions.append(f"lt({seconds},{float(selection.end)!r})")
    if selection.keyframes:
        conditions.append("key")
    if selection.fps:
        origin = f"if(ld(0),ld(1),st(1,{seconds}-2*{slack}))" if selection.start else repr(float(selection.begin))
        intervals = f"floor(({seconds}-({origin}))*{float(selection.fps)!r})+1"
        conditions.append(f"if(gt(st(2,{intervals}),ld(0)),st(0,ld(2)))")
    # The conditions are nested, so that each is evaluated only if the earlier ones hold.
    nested = "".join(f"if({condition}," for condition in conditions) + "1" + ")" * len(conditions)
    return nested if conditions else ""
