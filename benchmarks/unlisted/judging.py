"""Runs `verify --against` on an unlisted fault, and judges whether the causes that it names are true."""

import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gpuconv
from gpuconv.model.formats import FORMATS

SIZE = (160, 96)

# The causes that are true of each fault, model-labelled from its description. Any other cause counts as false.
TRUE_CAUSES = {
    "develop": {
        "chroma_row_precedence": "chroma-rows",
        "chroma_column_not_even": "chroma-index",
        "green_reuses_red": "coefficients",
        "v_plane_offset_from_chroma_size": "stride",
        "loop_counts_pixels_as_bytes": "unwritten",
        "green_terms_bracketed": "coefficients",
        "black_level_not_scaled": "offset",
        "chroma_offset_in_samples": "stride",
        "words_read_as_signed": "signed",
        "v_coefficient_typo": "coefficients",
        "last_vector_of_row_skipped": "unwritten",
        "weighted_sum_divided_by_three": "coefficients scale",
        "channels_read_as_signed_char": "signed no-clamp",
        "step_has_four_fraction_bits": "ratio",
        "inverse_only_negates_translation": "warp shifted",
        "only_mean_divided_by_std": "normalisation",
        "copy_size_lacks_sizeof": "unwritten",
        "table_index_is_signed": "signed",
        "mirrored_column_lacks_minus_one": "shifted",
        "grid_sized_for_source": "unwritten",
    },
}


class Outcome(NamedTuple):
    """What the report said about one faulty output."""

    kind: str  # "false", "explained", "located", "silent", or "hidden" if the picture does not show the fault
    description: str


def _methods(options: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the ways in which even the correct converters differ from gpuconv's defaults, by the cause's id."""
    source, result = (FORMATS[options[key]] for key in ("in_format", "format"))
    methods: dict[str, dict[str, Any]] = {}
    if source.is_subsampled and result.model == "rgb":
        methods["chroma-sampling"] = {"chroma_filter": "nearest"}
    elif result.is_subsampled and source.subsampling != result.subsampling:
        methods["chroma-sampling"] = {"chroma_filter": "area", "out_siting": "center"}
    if "resize" in options or "warp" in options:
        methods["filter"] = {"filter": "bilinear", "no_antialias": "resize" in options}
    return methods


def judge(set_name: str, number: int, rgb: np.ndarray, describes_methods: bool) -> Outcome:
    """Check one fault on one picture. If the options do not describe the converter's methods, those are true causes."""
    module = import_module(f"benchmarks.unlisted.{set_name}")
    bug = module.BUGS[number]
    options, correct = module.JOBS[bug.job]
    frame = gpuconv.Converter(in_format="rgb", in_size=SIZE, format=options["in_format"], device="cpu")(rgb)
    frame = frame.ravel().view(np.uint8)
    output, true = bug.convert(frame.copy(), *SIZE), set(TRUE_CAUSES[set_name].get(bug.name, "").split())
    if np.array_equal(output.ravel(), correct(frame.copy(), *SIZE).ravel()):
        return Outcome("hidden", bug.name)
    methods = _methods(options)
    if describes_methods:
        options = options | {name: value for method in methods.values() for name, value in method.items()}
    with tempfile.TemporaryDirectory() as folder:
        frame.tofile(input := Path(folder, "input.raw"))
        Path(folder, "theirs.raw").write_bytes(output.tobytes())
        result = gpuconv.verify(input, against=Path(folder, "theirs.raw"), in_size=SIZE, threads=1, **options)
    named = {cause.id for cause in result.causes} - set(() if describes_methods else methods)
    is_located = any(observation.id != "size" for observation in result.observations)
    kind = "false" if named - true else "explained" if named else "located" if is_located else "silent"
    messages = [each.message for each in (*result.causes, *result.observations) if each.id != "size"]
    return Outcome(kind, f"{bug.name} {sorted(named)}: {' '.join(messages)}")
