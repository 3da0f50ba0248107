"""What `verify` prints."""

import shlex
import textwrap
from collections.abc import Iterator

from gpuconv.cli.text import Line, duration
from gpuconv.model.text import counted
from gpuconv.verification.results import Verification

_WIDTH = 100


def heading_pairs(result: Verification) -> list[tuple[str, str]]:
    compared = f"against the float64 reference, {counted(result.frames, 'frame')}, in {duration(result.seconds)}"
    return [
        (
            result.input or "self-test",
            result.source_summary or f"{counted(len(result.checks), 'case')} of seeded noise",
        ),
        (result.against, f"{result.against_summary}, {compared}")
        if result.against
        else (result.device, f"{result.device_detail} {compared}"),
    ]


def plane_lines(result: Verification) -> Iterator[Line]:
    if result.planes:
        yield f"\n{'plane':<6}{'max error':>10}{'differing':>28}{'bias':>10}{'PSNR':>11}   worst", "bold"
    for plane in result.planes:
        differing = f"{plane.differing:,} of {plane.samples:,}"
        digits = ".4f" if plane.tolerance > 1e-3 and plane.max_error < 1e5 else ".2e"
        figures = f"{plane.max_error:>10{digits}}{differing:>28}{plane.bias:>+10{digits}}{plane.psnr:>8.2f} dB"
        yield f"{plane.name:<6}{figures}   frame {plane.worst.frame}, x={plane.worst.x}, y={plane.worst.y}", None
    yield "", None


def cause_lines(result: Verification, *, quiet: bool) -> Iterator[Line]:
    if result.against:
        if not (quiet and result.passed and not result.causes):
            yield from _diagnosis_lines(result)
        return
    if result.passed and not quiet:
        others = " Deep, float, warped and tone-mapped ones are within their own limits." if result.checks else ""
        which = "every 8-bit sample" if others else "every sample"
        yield f"Passed: {which} is within {result.tolerance:.3g} of the exact value.{others}", "green"
    yield from ((f"Mismatch: {cause.message}", "red") for cause in result.causes)
    yield from ((f"Failed: {check.name}", "red") for check in result.checks if not check.passed)


def _diagnosis_lines(result: Verification) -> Iterator[Line]:
    for cause in result.causes:
        sentence, *table = cause.message.split("\n  ")
        yield cause.id, "bold yellow" if result.passed else "bold red"
        yield _wrapped(sentence, "  "), None
        yield from ((f"    {row}", None) for row in table)
        if cause.fix:
            yield _wrapped(f"Fix: {cause.fix}", "  "), None
        if cause.flags:
            yield f"  gpuconv does the same with: {shlex.join(cause.flags)}", None
        yield "", None
    yield _wrapped(result.conclusion or "", ""), "green" if result.passed else "red"
    if result.diff:
        yield f"{result.diff} shows what was expected, what was found, and the difference.", None


def _wrapped(text: str, indent: str) -> str:
    return textwrap.fill(
        text, _WIDTH, initial_indent=indent, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
