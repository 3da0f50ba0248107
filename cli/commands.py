"""The commands, and their exit codes."""

import json
import os
import sys
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import click

import gpuconv
from gpuconv.cli.completing import files
from gpuconv.cli.flags import (
    GroupedCommand,
    conversion_options,
    declared_options,
    json_option,
    own_options,
    template_option,
)
from gpuconv.cli.hints import hint
from gpuconv.cli.text import printable
from gpuconv.filetypes.target import parse_target
from gpuconv.options.table import PROBE_OPTIONS
from gpuconv.system.atomic import OutputFile

DONE, FAILED, WRONG_USAGE = 0, 1, 2


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(gpuconv.__version__, prog_name="gpuconv")
def program() -> None:
    """Convert video, pictures and raw frames exactly, with the same bytes on CUDA and on the CPU."""


@program.command(cls=GroupedCommand, params=[*conversion_options()])
@click.argument("input", shell_complete=files)
@click.argument("output", shell_complete=files)
def convert(input: str, output: str, as_json: bool, quiet: bool, **options: Any) -> int:
    """Convert between video, images, arrays and raw frames.

    INPUT is a video, an image, a folder or a pattern of images, a .npy array, a raw file, or - for raw frames or y4m
    on standard input. OUTPUT is a folder, a pattern such as frames/%06d.jpg, one .png, .jpg or .npy, a video (.mp4,
    .mkv, .mov, .webm, .y4m), raw frames (.raw, .yuv, .nv12, .rgba, ...), or - for standard output.

    \b
    Examples:
      gpuconv convert clip.mp4 frames/ --resize 640x --fps 2
      gpuconv convert clip.mp4 poster.png --frame 100
      gpuconv convert clip.mov cut.mp4 --start 1:30 --end 1:45
      gpuconv convert frames/ again.mp4 --like clip.mp4
      gpuconv convert dump.bin out.png --in-format nv12 --in-size 1920x1080 --in-stride 2048
      gpuconv convert clip.mp4 clip.npy --resize 224x224 --fit cover --layout chw --dtype float32
      gpuconv convert a.mp4 mix.mp4 --blend b.mp4 --alpha 0.3 --overlay logo.png --at 20,20
      gpuconv convert cam_1280x720.nv12 - --format rgba --in-range full | viewer
    """
    from gpuconv.cli.display import Display

    if as_json and not options["explain"] and parse_target(output).path is None:
        raise gpuconv.UsageError("--json and the frames would both go to standard output. Write the frames to a file.")
    with Display(quiet=quiet) as display:
        report = gpuconv.convert(input, output, progress=display.progress, **options)
    if not options["explain"]:
        display.summary(report)
    if as_json:
        _print(json.dumps(report.to_json()))
    elif options["explain"]:
        _print_plan(report)
    return DONE


@program.command(cls=GroupedCommand, params=[template_option(), *own_options("batch"), *conversion_options()])
@click.argument("inputs", nargs=-1, metavar="INPUT...", shell_complete=files)
def batch(inputs: tuple[str, ...], output: str, as_json: bool, quiet: bool, **options: Any) -> int:
    """Convert many inputs. Run it again to finish what is left.

    Each INPUT is a file, a folder to search, or a quoted glob pattern. TEMPLATE is an OUTPUT of `convert`, with {name}
    (the path below the folder, less its extension), {stem}, {ext} or {folder}. An input that fails stops no other, and
    makes the exit code 1.

    \b
    Examples:
      gpuconv batch videos/ --output 'frames/{name}/%06d.jpg' --fps 1
      gpuconv batch 'photos/**/*.heic' --output 'small/{name}.jpg' --resize 256x256 --fit inside
      gpuconv batch --from-list clips.txt --output 'clips/{name}.npy' --count 16 --explain
      gpuconv batch /data/in --output '/data/out/{name}/' --cluster tcp://scheduler:8786
    """
    from gpuconv.cli.batching import plan_text
    from gpuconv.cli.display import Display

    with Display(quiet=quiet) as display:
        report = gpuconv.batch(inputs, output, progress=display.batch_progress, **options)
    if not options["explain"]:
        display.batch_summary(report)
    if as_json:
        _print(json.dumps(report.to_json()))
    elif options["explain"]:
        _print(plan_text(report))
    return FAILED if (report.failed or report.stopped) and not options["explain"] else DONE


@program.command(cls=GroupedCommand, params=[*own_options("verify"), *conversion_options()])
@click.argument("input", required=False, shell_complete=files)
def verify(input: str | None, as_json: bool, quiet: bool, **options: Any) -> int:
    """Check a device or another program's output against the float64 reference, and say why it differs.

    Converts INPUT as `convert` would, writes nothing, and reports each plane's error. It exits 1 on a
    mismatch. With no INPUT it is a self-test over seeded noise, odd sizes and each operation.

    With --against, it checks what other code made of INPUT: raw frames, .npy, y4m, an image or a folder of images.
    The options say what that should have been, as they would to `convert` with it as the output.

    \b
    Examples:
      gpuconv verify
      gpuconv verify clip.mp4 --resize 224x224 --device cuda
      gpuconv verify in_640x480.yuv --against my_kernel.rgba --diff why.png
      gpuconv verify photo.jpg --against input.npy --resize 224x224 --layout chw --white 255
    """
    from gpuconv.cli.display import Display

    with Display(quiet=quiet) as display:
        verification = gpuconv.verify(input, progress=display.progress, **options)
    if not options["explain"]:
        display.verdict(verification)
    if as_json:
        _print(json.dumps(verification.to_json()))
    elif options["explain"]:
        _print_plan(verification)
    return DONE if verification.passed or options["explain"] else FAILED


@program.command(cls=GroupedCommand, params=[*own_options("probe"), *declared_options(PROBE_OPTIONS), json_option()])
@click.argument("input", shell_complete=files)
def probe(input: str, as_json: bool, **options: Any) -> int:
    """Say what an input is, and which of its colour properties are tagged and which are guessed.

    Of a raw file that nothing describes, it works out the size, the format and the padding from the content.

    \b
    Examples:
      gpuconv probe clip.mp4
      gpuconv probe dump.bin --preview layouts.png
      gpuconv probe clip.mkv --stream 1 --json
    """
    from gpuconv.cli.display import Display
    from gpuconv.cli.probe_report import probe_text

    with Display(quiet=True):
        found = gpuconv.probe(input, **options)
    _print(json.dumps(found.to_json()) if as_json else probe_text(found))
    return DONE


@program.command(cls=GroupedCommand, params=[json_option()])
def devices(as_json: bool) -> int:
    """List what can run a conversion, and why CUDA cannot, if so.

    On each card it compiles a kernel and checks it against the CPU. Give one of the names to --device.

    \b
    Examples:
      gpuconv devices
      gpuconv devices --json
    """
    found = gpuconv.devices()
    if as_json:
        _print(json.dumps({"devices": [asdict(device) for device in found]}))
    else:
        _print("\n".join(f"{one.name:<11}{'ready' if one.usable else 'unusable':<10}{one.detail}" for one in found))
    return DONE


def _print(text: str) -> None:
    with suppress(gpuconv.OutputClosedError):  # the exit code still tells how the work went
        OutputFile(None, overwrite=True).write([os.fsencode(text + "\n")])


def _print_plan(result: "gpuconv.Report | gpuconv.Verification") -> None:
    notes = (f"note     {note}" for note in result.notes)
    _print(printable("\n".join([result.plan or "", f"device   {result.device} ({result.device_detail})", *notes])))


def run(arguments: list[str]) -> int:
    """Run one command, and give its exit code."""
    try:
        return int(program.main(arguments, "gpuconv", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        if advice := hint(arguments, program.commands):
            print(advice, file=sys.stderr)
        return error.exit_code
    except gpuconv.OutputClosedError:
        return DONE  # as after `| head`: the reader has what it wanted
    except (gpuconv.Error, OSError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        return WRONG_USAGE if isinstance(error, gpuconv.UsageError) else FAILED
