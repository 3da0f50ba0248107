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
        "luma_gain_left_out": "coefficients",
        "analogue_yuv_coefficients": "coefficients matrix",
        "low_byte_dropped": "truncation",
        "block_sum_halved": "coefficients",
        "chroma_weights_in_rgb_order": "coefficients",
        "v_plane_placed_as_for_422": "unwritten stride",
        "each_term_shifted_separately": "truncation",
    },
    "held_out": {
        "chroma_column_not_made_even": "chroma-index",
        "chroma_row_halved_after_multiplying": "chroma-rows",
        "chroma_base_from_aligned_height": "stride",
        "decoder_pitch_on_packed_frame": "stride",
        "green_v_term_added": "coefficients",
        "shader_matrix_column_major": "coefficients",
        "simd_products_overflow_int16": "no-clamp",
        "grid_rounded_down_for_wide_blocks": "unwritten",
        "luminance_alpha_texture_read_as_rg": "coefficients",
        "luma_gain_integer_division": "coefficients",
        "output_column_not_times_three": "layout unwritten",
        "blue_coefficient_digits_swapped": "coefficients",
        "planes_in_yv12_order": "uv-swapped",
        "chroma_stride_is_luma_stride": "stride chroma-index",
        "chroma_index_is_luma_index_over_four": "chroma-index chroma-rows",
        "alpha_is_one": "scale",
        "word_packed_in_name_order": "layout rb-swapped",
        "packed_without_clamping": "no-clamp",
        "jpeg_full_range_formula": "range",
        "download_sized_for_three_channels": "unwritten",
        "chroma_read_as_signed_char": "signed",
        "read_as_uyvy": "layout",
        "input_pitch_in_pixels": "stride",
        "width_halved_twice": "unwritten",
        "green_coefficients_exchanged": "coefficients",
        "cast_without_saturation": "no-clamp",
        "analog_yuv_chroma_weights": "coefficients",
        "luma_offset_after_gain": "offset coefficients",
        "low_ten_bits_masked": "scale",
        "bt2020_assumed_for_ten_bits": "matrix",
        "eight_bit_black_level": "offset coefficients",
        "chroma_base_counted_in_bytes": "stride",
        "byte_pitch_added_to_word_pointer": "stride",
        "ten_bit_result_not_scaled_down": "scale coefficients",
        "luma_loaded_as_signed_short": "signed",
        "chroma_from_last_writer": "chroma-sampling",
        "block_sum_divided_by_two": "coefficients",
        "chroma_bias_missing": "offset coefficients",
        "chroma_written_planar": "layout",
        "chroma_store_row_not_halved": "stride",
        "encoded_with_bt709": "matrix",
        "input_stepped_as_rgba": "layout",
        "offset_added_before_shift": "offset coefficients",
        "fourth_tap_repeats_third": "chroma-sampling",
        "v_blue_weight_sign_lost": "coefficients",
        "chroma_kernel_reads_undoubled_position": "chroma-index",
        "chroma_path_assumes_rgb": "coefficients",
        "v_plane_offset_by_half_frame": "unwritten stride",
        "chroma_rows_side_by_side": "stride layout",
        "bottom_up_bitmap_assumed": "flipped",
        "results_truncated": "truncation",
        "colour_differences_from_studio_luma": "coefficients",
        "last_row_pair_skipped": "unwritten",
        "pair_index_not_doubled": "chroma-index",
        "source_chroma_pitch_halved": "stride",
        "simd_tail_not_handled": "unwritten",
        "v_extracted_with_arithmetic_shift": "signed",
        "weights_in_bgr_order": "rb-swapped coefficients",
        "each_term_truncated": "truncation",
        "blue_weight_typo": "coefficients",
        "pixel_index_not_times_three": "layout",
        "grid_dimensions_exchanged": "unwritten",
        "half_pixel_not_subtracted": "shifted",
        "scale_integer_division": "ratio",
        "output_rows_padded_to_texture_pitch": "stride",
        "fixed_point_step_too_coarse": "ratio",
        "matrix_not_inverted": "warp",
        "inverse_translation_only_negated": "warp shifted",
        "texture_filter_left_at_point": "filter",
        "only_mean_divided_by_std": "normalisation",
        "channels_swapped_after_normalising": "rb-swapped normalisation",
        "divided_by_256": "scale coefficients",
        "reshaped_instead_of_transposed": "layout",
        "copy_size_lacks_sizeof_float": "unwritten",
        "transposed_without_mirroring": "flipped",
        "mirror_index_lacks_minus_one": "shifted",
        "output_keeps_input_stride": "stride",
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
