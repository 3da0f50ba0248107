"""Makes a tensor of 8 frames from every video in a folder. Usage: python batch.py VIDEOS CLIPS"""

import sys

import gpuconv


def show(progress: gpuconv.BatchProgress) -> None:
    print(f"\r{progress.inputs}/{progress.total} inputs, {progress.frames} frames", end="", file=sys.stderr)


def main(videos: str, clips: str) -> int:
    report = gpuconv.batch(
        videos,
        clips + "/{name}.npy",
        count=8,
        resize=(112, 112),
        fit="cover",
        layout="chw",
        dtype="float16",
        progress=show,
    )
    print(file=sys.stderr)
    for failure in report.failed:
        print(f"{failure.input}: {failure.error}", file=sys.stderr)
    print(f"{report.converted} converted, {report.skipped} skipped, {len(report.failed)} failed")
    return 1 if report.failed or report.stopped else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
