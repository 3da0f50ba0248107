"""The self-test: seeded noise through each format, colour rule and operation, at awkward sizes."""

from collections.abc import Callable, Iterator
from itertools import cycle, product

import numpy as np

from gpuconv.backends.base import Backend, convert_frames
from gpuconv.options import Options, flag
from gpuconv.planning.colour import MATRICES, RANGES, SITINGS
from gpuconv.planning.filters import FILTERS
from gpuconv.planning.formats import READABLE, WRITABLE
from gpuconv.planning.picture import Picture
from gpuconv.planning.plan import build_plan
from gpuconv.planning.spec import build_spec
from gpuconv.report import Progress
from gpuconv.sinks.base import Converted
from gpuconv.verification.compare import Findings, examine
from gpuconv.verification.results import Check

FRAMES = 2
_SIZES = ("1x1", "2x3", "37x23", "64x48", "131x35", "322x61")


def _operations() -> Iterator[dict[str, object]]:
    for size in _SIZES:
        yield {"in_size": size}
    for matrix, range_ in product(MATRICES, RANGES):
        yield {"in_matrix": matrix, "in_range": range_}
    for siting, filter in product(SITINGS, FILTERS):
        yield {"in_siting": siting, "chroma_filter": filter}
    for filter, resize, unfiltered in product(FILTERS, ("19x13", "150%"), (False, True)):
        yield {"resize": resize, "filter": filter, "no_antialias": unfiltered}
    yield {"in_size": "4001x9", "resize": "33x5"}  # too wide a ratio for a GPU's shared memory
    yield {"in_size": "9x4001", "resize": "5x2"}  # sums of thousands of taps
    yield {"blend": "#ff8000", "alpha": 0.2}
    yield {"blend": "#0040c0", "resize": "50%"}


def cases() -> list[dict[str, object]]:
    """Every operation. Formats and sizes take turns, in cycles of different lengths."""
    formats = cycle([*product(READABLE, WRITABLE), (READABLE[0], WRITABLE[0])])
    return [
        {"in_format": source.name, "in_size": size, "format": result.name} | operation
        for operation, (source, result), size in zip(_operations(), formats, cycle(_SIZES[2:]))
    ]


def run_selftest(
    backend: Backend, threads: int, progress: Callable[[Progress], None] | None, *, against_cpu: bool
) -> tuple[Findings, list[Check]]:
    random = np.random.default_rng(0)
    overall, checks, all_cases = Findings(), list[Check](), cases()
    for case in all_cases:
        options = Options.parse(case | {"device": backend.name})
        assert options.in_format and options.in_size
        spec = build_spec(Picture.packed(options.in_format, options.in_size), options)
        noise = random.integers(0, 256, (FRAMES, spec.source.layout.frame_bytes), np.uint8)
        results = convert_frames(backend, build_plan(spec), noise, threads)
        findings = Findings()
        for index, (source, result) in enumerate(zip(noise, results, strict=True), FRAMES * len(checks)):
            findings.add(examine(Converted(index, 0.0, spec, source, result), against_cpu=against_cpu))
        overall.add(findings)
        name = " ".join(flag(key) + ("" if value is True else f" {value}") for key, value in case.items() if value)
        checks.append(Check(name, not findings.causes(), max(plane.max_error for plane in findings.planes())))
        if progress:
            progress(Progress(FRAMES * len(checks), FRAMES * len(all_cases)))
    return overall, checks
