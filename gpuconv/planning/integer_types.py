"""Checks --dtype uint8 and uint16. They change nothing, because the pixel format sets the depth of integers."""

from gpuconv.errors import UsageError
from gpuconv.model.formats import FORMATS, PixelFormat, plain_format
from gpuconv.options.table import Options


def check_integer_type(options: Options, result: PixelFormat, source: PixelFormat) -> None:
    """Raise UsageError if --dtype names an integer type that the result does not have. Name a format that has it."""
    if not options.dtype or options.result_dtype or options.dtype == result.dtype:
        return
    problem = f"--dtype {options.dtype} does not match the output, which holds {result.dtype}."
    if result.is_numbers and options.format:
        raise UsageError(f"{problem} --format {options.format.name} keeps the input's type, so leave --dtype out.")
    if result.model == "yuv":
        suitable = (row for row in FORMATS.values() if row.model == "yuv" and row.dtype == options.dtype)
        name = max(suitable, key=lambda row: row.subsampling == result.subsampling).name
    elif result.is_numbers and len(result.components) not in (1, 3, 4):
        raise UsageError(f"{problem} Plain numbers keep their type, so leave --dtype out.")
    else:
        shown = source if source.model == "gray" and not options.format else result
        name = plain_format(len(shown.components), 8 if options.dtype == "uint8" else 16).name
        name = name.replace("rgb", "bgr") if shown.in_memory_order[0].name == "B" else name
    raise UsageError(f"{problem} The pixel format sets the depth of integers, so use --format {name}.")
