"""Runs `verify --against` on an unlisted fault, and judges whether the causes that it names are true."""

import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gpuconv
from benchmarks.unlisted.converters import BUGS, JOBS, Bug
from gpuconv.model.formats import FORMATS

SIZE = (160, 96)

# The causes that are true of each fault, model-labelled from its description. Any other cause counts as false.
# `coefficients` is true if the fault only changes the matrix or its offsets, because the report then shows the
# converter's real formulas. The labels of `held_out` were chosen before its first run.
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
        "chroma_midpoint_from_luma_range": "offset coefficients",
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
        "clip_table_offset_forgotten": "offset coefficients",
        "offset_held_in_a_short": "unwritten",
    },
    "held_out": {
        "chroma_column_not_made_even": "chroma-index",
        "chroma_offset_from_coded_height": "stride",
        "chroma_row_halved_after_multiplying": "chroma-rows",
        "decoded_with_bt2020": "matrix",
        "green_v_term_added": "coefficients",
        "shader_matrix_column_major": "coefficients",
        "luma_gain_left_out": "coefficients",
        "grid_width_rounded_down": "unwritten",
        "chroma_texture_coordinate_halved": "chroma-index",
        "output_rows_padded_to_64_bytes": "stride",
        "clamp_lacks_lower_bound": "no-clamp",
        "planes_in_yv12_order": "uv-swapped",
        "chroma_planes_use_luma_stride": "stride chroma-index",
        "v_pointer_same_as_u": "stride coefficients",
        "alpha_set_to_one": "scale",
        "word_packed_for_big_endian": "layout rb-swapped",
        "packed_without_clamping": "no-clamp",
        "download_sized_for_three_channels": "unwritten",
        "analogue_yuv_coefficients": "coefficients matrix",
        "samples_read_as_signed_char": "signed",
        "read_as_uyvy": "layout",
        "input_stride_in_pixels": "stride",
        "pair_count_halved_twice": "unwritten",
        "decoded_with_jpeg_formula": "range",
        "green_coefficients_exchanged": "coefficients",
        "opencl_uchar3_takes_four_bytes": "layout",
        "coefficients_declared_as_int": "coefficients",
        "low_ten_bits_masked": "scale",
        "byte_pitch_on_word_pointer": "stride",
        "chroma_offset_counts_one_byte_per_sample": "stride",
        "black_level_not_scaled_to_ten_bits": "offset coefficients",
        "ten_bit_result_saturated_to_byte": "scale coefficients",
        "words_shifted_as_signed": "signed",
        "low_byte_dropped": "truncation",
        "chroma_read_as_separate_planes": "layout",
        "last_thread_of_block_sets_chroma": "chroma-sampling",
        "block_sum_halved": "coefficients",
        "chroma_bias_left_out": "offset no-clamp",
        "chroma_written_at_half_stride": "stride unwritten",
        "chroma_word_has_u_in_high_byte": "uv-swapped",
        "encoded_with_bt709": "matrix",
        "input_stepped_as_rgba": "layout",
        "chroma_source_position_not_doubled": "chroma-index",
        "luma_offset_added_before_shift": "offset coefficients",
        "chroma_weights_in_rgb_order": "coefficients",
        "v_plane_placed_as_for_422": "unwritten stride",
        "input_taken_as_bottom_up": "flipped",
        "v_blue_coefficient_lacks_minus": "coefficients",
        "full_range_weights_with_offset": "coefficients range offset",
        "chroma_strides_aligned_to_32": "stride",
        "floats_truncated_on_store": "truncation",
        "row_pair_loop_stops_early": "unwritten",
        "chroma_copied_without_splitting": "layout",
        "pair_index_not_doubled": "chroma-index",
        "vector_loop_has_no_tail": "unwritten",
        "blue_weight_mistyped": "coefficients",
        "each_term_shifted_separately": "truncation",
        "pixel_index_not_tripled": "layout stride",
        "grid_dimensions_exchanged": "unwritten",
        "interleaved_input_read_as_planes": "layout",
        "half_pixel_not_taken_off": "shifted",
        "scale_from_integer_division": "ratio",
        "step_kept_with_four_fraction_bits": "ratio",
        "output_indexed_with_input_width": "stride",
        "inverse_translation_only_negated": "warp shifted",
        "inverse_not_divided_by_determinant": "warp",
        "only_mean_divided_by_std": "normalisation",
        "divided_by_256": "scale normalisation coefficients",
        "statistics_in_bgr_order": "normalisation",
        "reciprocal_std_divided_by": "normalisation",
        "copy_size_lacks_sizeof_float": "unwritten",
        "planes_written_column_major": "layout",
        "transposed_without_mirroring": "flipped",
        "mirrored_row_lacks_minus_one": "shifted",
        "guard_uses_input_size": "unwritten",
    },
}


class Outcome(NamedTuple):
    """What the report said about one faulty output."""

    kind: str  # "false", "explained", "located", "silent", or "hidden" if the picture does not show the fault
    description: str


def bugs_of(set_name: str) -> list[Bug]:
    return BUGS[import_module(f"benchmarks.unlisted.{set_name}").__name__]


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
    bug = bugs_of(set_name)[number]
    options, correct = JOBS[bug.job]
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
