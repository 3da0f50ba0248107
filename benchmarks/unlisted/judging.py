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
# Those of `held_out` were chosen before its first run.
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
    "held_out": {
        "chroma_mask_lacks_complement": "chroma-index",
        "chroma_uses_thread_row": "chroma-index",
        "ten_bit_results_packed_unshifted": "scale",
        "luma_gain_after_chroma": "coefficients range",
        "chroma_texture_uses_luma_coordinates": "chroma-index",
        "blue_coefficient_overflows_int8": "coefficients",
        "row_pair_pointers_advance_one_row": "stride",
        "byte_pitch_on_pixel_pointer": "stride",
        "chroma_index_is_quarter_of_luma_index": "chroma-index chroma-rows",
        "v_pointer_not_rewound": "chroma-index stride",
        "narrowing_saturates_as_signed": "no-clamp",
        "chroma_row_halved": "chroma-index",
        "red_luma_shifted_twice": "coefficients",
        "coefficients_declared_as_int": "coefficients",
        "masked_instead_of_shifted": "scale",
        "chroma_midpoint_from_luma_range": "offset",
        "chroma_written_for_every_row": "chroma-index stride",
        "parity_test_precedence": "unwritten",
        "quad_sum_shifted_by_one": "coefficients",
        "colour_differences_use_scaled_luma": "coefficients",
        "chroma_plane_starts_on_last_luma_row": "stride",
        "multiply_instead_of_accumulate": "coefficients",
        "both_planes_share_a_counter": "layout",
        "matrix_read_by_columns": "coefficients",
        "chroma_grid_halved_twice": "unwritten",
        "chroma_summed_without_atomics": "coefficients",
        "chroma_offset_added_before_shift": "offset no-clamp truncation",
        "chroma_planes_side_by_side": "stride layout",
        "blue_weight_typo": "coefficients",
        "pipelined_load_is_one_vector_late": "shifted",
        "determinant_has_wrong_sign": "warp",
        "adjugate_diagonal_not_exchanged": "warp",
        "matrix_copy_too_short": "warp shifted",
        "column_checked_against_height": "unwritten",
        "fused_bias_not_divided": "normalisation",
        "plane_size_is_height_squared": "stride",
        "channel_inside_row": "layout stride",
        "mirrored_with_width": "shifted",
        "rows_reversed_as_bytes": "rb-swapped",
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
