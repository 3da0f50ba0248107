"""The commands, their help texts and their exit codes.

Each command imports its display and its report only when it runs, so that --help starts quickly.
"""

import json
import os
import sys
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import click

import gpuconv
from gpuconv.cli import flags
from gpuconv.cli.completion import complete_file
from gpuconv.cli.ffmpeg_hints import ffmpeg_hint
from gpuconv.cli.text import printable
from gpuconv.filetypes.target import parse_target
from gpuconv.options.table import PROBE_OPTIONS
from gpuconv.system.atomic import OutputFile

DONE, FAILED, WRONG_USAGE = 0, 1, 2


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(gpuconv.__version__, prog_name="gpuconv")
def program() -> None:
    """Convert video, images and raw frames accurately. A CUDA GPU and the CPU give exactly the same bytes."""


program.command_class = flags.GroupedCommand


@program.command(params=[*flags.conversion_options()])
@click.argument("input", shell_complete=complete_file)
@click.argument("output", shell_complete=complete_file)
def convert(input: str, output: str, as_json: bool, quiet: bool, **options: Any) -> int:
    """Convert between video, images, arrays and raw frames.

    INPUT is a video, an image, a folder of images, a numbered pattern of images, a .npy array, or a file of raw frames.
    Use - to read a video stream, images or raw frames from standard input.

    \b
    The name of OUTPUT chooses what is written:
      frames/                      a PNG for each frame
      frames/%06d.jpg              a numbered image for each frame
      .tar .jpg.tar ...            those images in one archive, for WebDataset
      .png .jpg .avif .tif         one image
      .webp .gif                   one image, or an animation
      .mp4 .mkv .mov .webm .y4m    a video
      .npy                         a NumPy array
      .raw .yuv .nv12 .rgba ...    raw frames
      -                            raw frames on standard output

    \b
    Examples:
      gpuconv convert clip.mp4 frames/ --resize 640x --fps 2
      gpuconv convert clip.mp4 poster.png --frame 100
      gpuconv convert clip.mp4 sheet.jpg --tile 4x3 --resize 320x
      gpuconv convert clip.mov cut.mp4 --start 1:30 --end 1:45
      gpuconv convert clip.mp4 clip.gif --resize 480x --fps 15
      gpuconv convert frames/ again.mp4 --like clip.mp4
      gpuconv convert dump.bin out.png --in-format nv12 --in-size 1920x1080 --in-stride 2048
      gpuconv convert clip.mp4 clip.npy --shorter-side 256 --center-crop 224x224 --layout chw --dtype float32
      gpuconv convert a.mp4 mix.mp4 --blend b.mp4 --alpha 0.3 --overlay logo.png --at 20,20
      gpuconv convert cam_1280x720.nv12 - --format rgba --in-range full | viewer
    """
    from gpuconv.cli.convert_report import plan_text, summary_lines
    from gpuconv.cli.display import Display

    if as_json and not options["explain"] and parse_target(output).path is None:
        raise gpuconv.UsageError("--json and the frames would both go to standard output. Write the frames to a file.")
    with Display(quiet=quiet) as display:
        report = gpuconv.convert(input, output, progress=display.progress, **options)
    if not (quiet or options["explain"]):
        display.show(summary_lines(report))
    if as_json or options["explain"]:
        _print(json.dumps(report.to_json()) if as_json else printable(plan_text(report)))
    return DONE


@program.command(params=[flags.template_option(), *flags.own_options("batch"), *flags.conversion_options()])
@click.argument("inputs", nargs=-1, metavar="INPUT...", shell_complete=complete_file)
def batch(inputs: tuple[str, ...], output: str, as_json: bool, quiet: bool, **options: Any) -> int:
    """Convert many inputs with the same options.

    Each INPUT is a file, a folder to search, or a glob pattern in quotes.

    The TEMPLATE of --output is like the OUTPUT of `convert`, with placeholders that are filled in for each input.
    {name} is the input's path below the searched folder, without its extension. {stem} is its file name without the
    extension, {ext} is the extension, and {folder} is the name of the searched folder. For example, if
    videos/a/b.mp4 is found in videos/, {name} is a/b, {stem} is b, {ext} is mp4, and {folder} is videos.

    If one input fails, the others are still converted, and the exit code is 1. If a batch is interrupted, run the same
    command again to convert the remaining inputs.

    \b
    Examples:
      gpuconv batch videos/ --output 'frames/{name}/%06d.jpg' --fps 1
      gpuconv batch 'photos/**/*.heic' --output 'small/{name}.jpg' --resize 256x256 --fit inside
      gpuconv batch videos/ --output 'shards/{name}.jpg.tar' --shorter-side 256 --index shards/index.csv
      gpuconv batch --from-list clips.txt --output 'clips/{name}.npy' --count 16 --explain
      gpuconv batch /data/in --output '/data/out/{name}/' --cluster tcp://scheduler:8786
    """
    from gpuconv.cli.batch_report import failure_lines, plan_text, summary_lines
    from gpuconv.cli.display import Display

    with Display(quiet=quiet) as display:
        report = gpuconv.batch(inputs, output, progress=display.batch_progress, **options)
    if not options["explain"]:
        display.show(failure_lines(report) if quiet else [*summary_lines(report), *failure_lines(report)])
    if as_json or options["explain"]:
        _print(json.dumps(report.to_json()) if as_json else printable(plan_text(report)))
    return FAILED if (report.failed or report.stopped) and not options["explain"] else DONE


@program.command(params=[*flags.own_options("verify"), *flags.conversion_options()])
@click.argument("input", required=False, shell_complete=complete_file)
def verify(input: str | None, as_json: bool, quiet: bool, **options: Any) -> int:
    """Check a device or another program against the reference.

    The reference is a slow, exact implementation in float64. This command converts INPUT as `convert` would, but writes
    nothing. It reports how far each plane is from the reference, and the exit code is 1 if any sample is too far.

    Without INPUT, it runs a self-test, which converts fixed random pictures with every operation.

    With --against FILE, it checks the output that another program made from INPUT, and says why it differs. FILE holds
    raw frames, a .npy array, y4m or an image, or it is a folder of images. Give the same options that `convert` would
    need to make FILE. With --min-psnr, FILE may also be encoded video.

    \b
    Examples:
      gpuconv verify
      gpuconv verify clip.mp4 --resize 224x224 --device cuda
      gpuconv verify in_640x480.yuv --against my_kernel.rgba --diff why.png
      gpuconv verify source.y4m --against encoded.mp4 --min-psnr 38
      gpuconv verify photo.jpg --against input.npy --resize 224x224 --layout chw --white 255
    """
    from gpuconv.cli.convert_report import plan_text
    from gpuconv.cli.display import Display
    from gpuconv.cli.verify_report import outcome_lines, summary_lines

    with Display(quiet=quiet) as display:
        result = gpuconv.verify(input, progress=display.progress, **options)
    if not (quiet or options["explain"]):
        display.show([*summary_lines(result), *outcome_lines(result)])
    elif not options["explain"] and (result.causes or not result.passed):
        display.show(outcome_lines(result))
    if as_json or options["explain"]:
        _print(json.dumps(result.to_json()) if as_json else printable(plan_text(result)))
    return DONE if result.passed or options["explain"] else FAILED


@program.command(params=[*flags.own_options("probe"), *flags.declared_options(PROBE_OPTIONS), flags.json_option()])
@click.argument("input", shell_complete=complete_file)
def probe(input: str, as_json: bool, **options: Any) -> int:
    """Describe an input's size, format, timing and colour.

    It says which colour properties are tagged in the file, and which are guessed. If the size and the format of a
    raw file are unknown, it works them out from the content, together with any padding.

    \b
    Examples:
      gpuconv probe clip.mp4
      gpuconv probe dump.bin --preview layouts.png
      gpuconv probe clip.mkv --stream 1 --json
    """
    from gpuconv.cli.display import Display
    from gpuconv.cli.probe_report import probe_text

    with Display(quiet=True):
        result = gpuconv.probe(input, **options)
    _print(json.dumps(result.to_json()) if as_json else probe_text(result))
    return DONE


@program.command(params=[flags.json_option()])
def devices(as_json: bool) -> int:
    """List the devices that can run a conversion.

    You can give any of the names to --device. Each GPU is tested: gpuconv compiles a kernel for it, and compares its
    result with the CPU's. If CUDA cannot be used, the list says why.

    \b
    Examples:
      gpuconv devices
      gpuconv devices --json
    """
    listing = gpuconv.devices()
    rows = (f"{device.name:<11}{'ready' if device.usable else 'unusable':<10}{device.detail}" for device in listing)
    _print(json.dumps({"devices": [asdict(device) for device in listing]}) if as_json else "\n".join(rows))
    return DONE


def _print(text: str) -> None:
    """Print on standard output. A closed pipe is no error, so the exit code still says how the work went."""
    with suppress(gpuconv.OutputClosedError):
        OutputFile(None, overwrite=True).write([os.fsencode(text + "\n")])


def run(arguments: list[str]) -> int:
    """Run one command, and return its exit code."""
    try:
        return int(program.main(arguments, "gpuconv", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        if advice := ffmpeg_hint(arguments, program.commands):
            print(advice, file=sys.stderr)
        return error.exit_code
    except gpuconv.OutputClosedError:
        return DONE  # The reader of the pipe has all that it wants, as with `| head`.
    except (gpuconv.Error, OSError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        return WRONG_USAGE if isinstance(error, gpuconv.UsageError) else FAILED
