"""What `verify` prints."""

import shlex
import textwrap
from collections.abc import Iterator

from gpuconv.cli.text import Line, aligned, duration
from gpuconv.model.text import counted
from gpuconv.verification.results import Verification

_WIDTH = 100


def summary_lines(result: Verification) -> Iterator[Line]:
    """Yield what was compared, the notes, and the table of each plane's errors."""
    source = result.source_summary or f"{counted(len(result.checks), 'case')} of seeded noise"
    tested = f"{result.against_summary}," if result.against else result.device_detail
    compared = f"against the float64 reference, {counted(result.frames, 'frame')}, in {duration(result.seconds)}"
    yield from aligned((result.input or "self-test", source), (result.against or result.device, f"{tested} {compared}"))
    yield from map(Line, result.notes)
    if result.planes:
        yield Line(f"\n{'plane':<6}{'max error':>10}{'differing':>28}{'bias':>10}{'PSNR':>11}   worst", "bold")
    for plane in result.planes:
        differing = f"{plane.differing:,} of {plane.samples:,}"
        digits = ".4f" if plane.tolerance > 1e-3 and plane.max_error < 1e5 else ".2e"
        figures = f"{plane.max_error:>10{digits}}{differing:>28}{plane.bias:>+10{digits}}{plane.psnr:>8.2f} dB"
        yield Line(f"{plane.name:<6}{figures}   frame {plane.worst.frame}, x={plane.worst.x}, y={plane.worst.y}")
    yield Line("")


def outcome_lines(result: Verification) -> Iterator[Line]:
    """Yield whether the check passed, and each cause of a difference."""
    if result.against:
        yield from _diagnosis_lines(result)
    elif result.passed:
        samples = "every 8-bit sample" if result.checks else "every sample"
        others = " Deeper, float, warped and tone-mapped samples are within their own limits." if result.checks else ""
        yield Line(f"Passed: {samples} is within {result.tolerance:.3g} of the exact value.{others}", "green")
    else:
        yield from (Line(f"Mismatch: {cause.message}", "red") for cause in result.causes)
        yield from (Line(f"Failed: {check.name}", "red") for check in result.checks if not check.passed)


def _diagnosis_lines(result: Verification) -> Iterator[Line]:
    for cause in result.causes:
        sentences, *table = cause.message.split("\n  ")  # A message may end with an indented table.
        yield Line(cause.id, "bold yellow" if result.passed else "bold red")
        yield Line(_wrapped(sentences, "  "))
        yield from (Line(f"    {row}") for row in table)
        if cause.fix:
            yield Line(_wrapped(f"Fix: {cause.fix}", "  "))
        if cause.flags:
            yield Line(f"  To get the same result from gpuconv, use: {shlex.join(cause.flags)}")
        yield Line("")
    if result.observations:
        yield Line("observations", "bold")
        yield from (Line(_wrapped(observation.message, "  ")) for observation in result.observations)
        yield Line("")
    yield Line(_wrapped(result.conclusion or "", ""), "green" if result.passed else "red")
    if result.diff:
        yield Line(f"{result.diff} shows what was expected, what was found, and the difference.")


def _wrapped(text: str, indent: str) -> str:
    return textwrap.fill(
        text, _WIDTH, initial_indent=indent, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
