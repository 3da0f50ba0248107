"""Says where the error is, for a frame that no cause explains. Each sentence is a measurement, so it is always true.

"The error" is the sum of the squares of the errors, beyond what rounding explains.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

from gpuconv.model.colour import luma_weights
from gpuconv.verification.diagnosis.frame import TestFrame
from gpuconv.verification.diagnosis.memory import Values
from gpuconv.verification.diagnosis.remainder import rms
from gpuconv.verification.results import Observation

_MOST = 0.9  # A part of the samples is reported if it holds this share of the error,
_MAX_PART = 0.7  # and is at most this share of the samples.
_SCALES = (1, 1 / 2, 2, 2 / 3, 3 / 2, 1 / 3, 3, 0.8, 1.25, 0.9, 1.1)  # The search for a scale starts from these.
_SIDE = 96  # It uses so many samples on each axis.


@np.errstate(all="ignore")
def observe(frame: TestFrame) -> list[Observation]:
    """Return what can be said about the error. Positions and values are those of the component with the most error."""
    squares = [np.square(plane) for plane in frame.excess]
    sums = np.array([plane.sum(dtype=np.float64) for plane in squares])
    index, shares = int(sums.argmax()), sums / sums.sum()
    names = [component.name for component in frame.components]
    parts = dict(zip(names, shares, strict=True)) if len(names) > 1 else {}
    if frame.format.model == "yuv":
        parts["chroma"] = shares[1:3].sum()
    elif frame.format.model == "rgb":  # An error of luma moves R, G and B alike, and one of chroma leaves their luma.
        errors = np.clip(frame.errors[:3], -255, 255)
        luma = np.tensordot(luma_weights(frame.spec.colour.values.matrix), errors, 1)
        in_luma = rms(luma) ** 2 / (rms(luma) ** 2 + rms(errors - luma) ** 2 + 1e-30)
        parts |= {"luma": shares[:3].sum() * in_luma, "chroma": shares[:3].sum() * (1 - in_luma)}
    found = [("component", f"{_share_text(share)} is in {part}") for part, share in parts.items() if share >= _MOST][:1]
    exact = np.nan_to_num(frame.exact[index])
    where = [*_places(squares[index], exact), *_likenesses(frame.actual(index), exact)] if sums.any() else []
    found += [(id, f"in {names[index]}, {text}") for id, text in where]
    spread = ", ".join(f"{name} {rms(plane):.2f}" for name, plane in zip(names, frame.errors, strict=True))
    found.append(("size", f"the RMS error of each component, in steps, is {spread}"))
    return [Observation(id, f"{text[0].upper()}{text[1:]}.") for id, text in found]


def _places(squares: Values, exact: Values) -> Iterator[tuple[str, str]]:
    """Yield the rows, columns and values at which the error lies."""
    for axis, noun in enumerate(("column", "row")):
        lines = squares.sum(axis=axis, dtype=np.float64)
        first, last, share = _span(lines)
        if last + 1 - first <= _MAX_PART * len(lines):
            yield "region", f"{_share_text(share)} is in {noun}s {first} to {last}, out of {len(lines)}"
        for period in (size for size in (2, 3, 4, 8, 16, 32) if last - first >= 2 * size):
            first_phase, last_phase, share = _span(np.bincount(np.arange(len(lines)) % period, lines))
            if last_phase + 1 - first_phase <= period / 2:
                which = f"{noun}s {first_phase} to {last_phase} of every {period}, counted from 0"
                which = f"the {('even', 'odd')[first_phase]} {noun}s" if period == 2 else which
                yield "periodic", f"{_share_text(share)} is in {which}"
                break
        quarters = np.sqrt([part.mean() / squares.shape[axis] for part in np.array_split(lines, 4) if len(part)])
        rising = quarters if quarters[-1] > quarters[0] else quarters[::-1]
        if len(lines) >= 4 and (rising[1:] > 1.15 * rising[:-1]).all() and rising[-1] > 2.5 * rising[0]:
            figures = ", ".join(f"{quarter:.1f}" for quarter in quarters)
            yield "growth", f"the error changes steadily along {'xy'[axis]}. Its RMS in each quarter is {figures}"
    values = np.clip(np.rint(exact), 0, 255).astype(np.intp)
    low, high, share = _span(np.bincount(values.ravel(), squares.ravel()))
    slopes = sum(np.abs(np.roll(exact, by, axis) - exact) for axis, by in product((0, 1), (1, -1)))
    steep = slopes > np.quantile(slopes, 0.75)
    if (part := np.mean((values >= low) & (values <= high))) <= _MAX_PART / 2 or (part <= _MOST and share > 0.999):
        yield "values", f"{_share_text(share)} is where the correct value is from {low} to {high}"
    elif (share := squares[steep].sum() / squares.sum()) >= _MOST:
        yield "edges", f"{_share_text(share)} is at edges, in the quarter of the samples that are steepest"


def _span(weights: NDArray[np.number]) -> tuple[int, int, float]:
    """Return the first and the last index of the range that holds the weight, and its share of the weight.

    It leaves out 1% at each end if that makes it much shorter.
    """
    whole, most = np.searchsorted(weights.cumsum(), weights.sum() * np.array([[1e-12, 1 - 1e-12], [0.01, 0.99]]))
    first, last = whole if np.ptp(whole) <= 1.25 * np.ptp(most) else most
    return int(first), int(last), float(weights[first : last + 1].sum() / weights.sum())


def _likenesses(actual: Values, exact: Values) -> Iterator[tuple[str, str]]:
    """Yield the ways in which the content is right: with other values, in another place, or more than once."""
    error, values = rms(actual - exact), np.clip(np.rint(exact), 0, 255).astype(np.intp)
    curve = np.bincount(values.ravel(), actual.ravel()) / np.bincount(values.ravel())
    if (rest := rms(actual - curve[values])) < error / 8:
        levels = np.unique(np.quantile(values, (0.02, 0.3, 0.7, 0.98), method="nearest"))
        points = ", ".join(f"{value} becomes {curve[value]:.1f}" for value in levels)
        yield "curve", f"each value follows from the correct one, to an RMS of {rest:.2f} steps: {points}"
    elif (place := _best_placement(actual, exact)) is not None:
        x, y = (f"{place[axis]:.3f} * {name} {place[2 + axis]:+z.1f}" for axis, name in enumerate("xy"))
        yield "moved", f"the content is moved or scaled: the sample at (x, y) resembles the correct one at ({x}, {y})"
    for (axis, noun), parts in product(enumerate(("rows", "columns")), (4, 3, 2)):
        size = actual.shape[axis] // parts
        found, right = (rms(plane - np.roll(plane, size, axis)) for plane in (actual, exact))
        if found < right / 10 and np.ptp(actual, axis).any():
            yield "repeated", f"the content repeats every {size} {noun}, to an RMS of {found:.1f} steps"
            break


def _best_placement(actual: Values, exact: Values) -> NDArray[np.float64] | None:
    """Find the scales and the offsets of x and y at which `exact` is most like `actual`, if it is very like it."""
    sides = np.array(actual.shape[::-1])
    x, y = (np.arange(_SIDE) * side // _SIDE for side in sides)
    found = actual[np.ix_(y, x)]

    def read(place: NDArray[np.float64]) -> Values:
        """Read `exact` at these scales and offsets, with bilinear interpolation. Outside it, the values are unknown."""
        (left, across), (top, down) = np.divmod(place[0] * x + place[2], 1), np.divmod(place[1] * y + place[3], 1)
        rows, columns = (np.array([at, at + 1], int).clip(-1, n) for at, n in ((top, sides[1]), (left, sides[0])))
        block = framed[rows[:, :, None, None], columns]
        return np.asarray(np.einsum("ai,aibj,bj->ij", [1 - down, down], block, [1 - across, across]))

    def misfit(place: NDArray[np.float64]) -> float:
        """Return the RMS error where the pictures overlap, as a share of the picture's own variation there."""
        known = ~np.isnan(errors := read(place) - found)
        return rms(errors) / float(found[known].std()) if known.mean() > 0.1 and np.ptp(found[known]) else np.inf

    framed, starts = np.pad(exact, (0, 1), constant_values=np.nan), []
    for scales in {pair for scale in _SCALES for pair in ((scale, scale), (scale, 1), (1, scale))}:
        scaled = np.nan_to_num(read(np.array([*scales, 0, 0])) - exact.mean())
        match = np.fft.irfft2(np.fft.rfft2(scaled) * np.fft.rfft2(found).conj())
        offsets = (np.array(np.unravel_index(match.argmax(), match.shape)[::-1]) / _SIDE + 0.5) % 1 - 0.5
        starts += [np.array([*scales, 0, 0]), np.array([*scales, *(offsets * sides * scales)])]
    # Each move shifts the picture, or scales it about its start or its middle, by a share of its size.
    best, moves = min(starts, key=misfit), np.kron([[0, 1], [1, 0], [2, -1]], np.eye(2)) * [1, 1, *sides]
    for step in np.repeat(0.5 ** np.arange(4, 13), 3):
        best = min([best, *(best + step * moves), *(best - step * moves)], key=misfit)
    return best if misfit(best) < min(0.3, misfit(np.array([1, 1, 0, 0])) / 3) else None


def _share_text(share: float) -> str:
    """Round down, so that "all" means all."""
    return "all of the error" if share > 1 - 1e-9 else f"{int(100 * share)}% of the error"
