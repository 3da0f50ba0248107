"""The jobs that the kernel benchmarks time. Each job has a public call of gpuconv, and the peers that do the same."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import cv2
import numpy as np

import gpuconv
from benchmarks import swscale
from gpuconv.model.geometry import Size
from tests.support import libyuv

Call = Callable[..., Any]  # It takes the inputs, and `out`.
HEAT_MAPS = 57
IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
# These options treat chroma as libyuv and OpenCV do.
TO_RGB = {"in_matrix": "bt601", "chroma_filter": "nearest"}
TO_YUV = {"out_matrix": "bt601", "chroma_filter": "area", "out_siting": "center"}
TARGETS = {
    "I420 to RGBA, nearest chroma": 1,
    "I420 to BGRA": 1.1,
    "BGR to I420, area chroma": 1,
    "I420 to a 224x224 tensor": 2.8,
    "I420 to 640x360 RGB": 4,
    "RGB, affine warp, bilinear": 1,
    "`add_weighted`, RGB": 1,
    "`blend_linear`, RGB": 2,
}


@dataclass(frozen=True)
class Job:
    """One row of a kernel benchmark."""

    work: str  # the row's label
    inputs: tuple[str, ...]  # the kind of each input, as `make_input` takes it
    call: Call
    peers: Mapping[str, Call] = field(default_factory=dict)
    target: float = 0  # the lowest acceptable ratio of the first peer's time to ours
    as_peers: Call | None = None  # If the peers do not fill `out`, this gives our picture in their form.
    size: Size | None = None  # the size of the inputs, if it differs from the size that the jobs were made for


def make_input(kind: str, frames: np.ndarray, size: Size) -> np.ndarray:
    """Make a batch of inputs from a batch of I420 frames. `kind` is a pixel format, "weights" or "heat maps"."""
    convert = partial(gpuconv.Converter, in_format="i420", in_size=size, in_matrix="bt601", device="cpu")
    if kind == "weights":
        return convert(format="gray", mean=-0.1)(frames)[..., 0]
    if kind == "heat maps":  # For 1080p frames, these have the size that a network gives for a 656x368 picture.
        maps = convert(format="gray", resize=(size.width * 82 // 1920, size.height * 46 // 1080), mean=0.5)(frames)
        return maps * np.linspace(-1, 1, HEAT_MAPS, dtype=np.float32)
    return convert(format=kind)(frames)


def affine_for(size: Size) -> np.ndarray:
    return cv2.getRotationMatrix2D((size.width / 2, size.height / 2), 10, 1.1)


def all_jobs(size: Size, **device_options: object) -> list[Job]:
    def converting(work: str, in_format: str, peers: Mapping[str, Call] | None = None, **options: object) -> Job:
        return Job(
            work,
            (in_format,),
            gpuconv.Converter(in_format=in_format, in_size=size, **options, **device_options),
            peers or {},
        )

    jobs = [*_formats(size, converting), *_geometry(size, converting), *_blending(size, converting, device_options)]
    return [replace(job, target=TARGETS.get(job.work, 0)) for job in jobs]


def awkward_jobs(size: Size) -> list[Job]:
    """Return the jobs whose memory accesses are hard for a GPU: portrait video, mirroring, and unaligned rows."""
    narrow, laptop = (
        Size(size.width * width // 1920, size.height * height // 1080) for width, height in ((854, 480), (1366, 768))
    )
    tensor = {"resize": "224x224", "layout": "chw", **IMAGENET}

    def converting(work: str, in_format: str, in_size: Size = size, **options: object) -> Job:
        return Job(work, (in_format,), gpuconv.Converter(in_format=in_format, in_size=in_size, **options), size=in_size)

    return [
        converting("NV12 to RGB, rotated", "nv12", rotate=90),
        converting("I420 to RGBA, rotated", "i420", format="rgba", rotate=270),
        converting("PQ P010 to RGB, tone-mapped and rotated", "p010", in_transfer="pq", rotate=90),
        converting("NV12 to RGB, half size and rotated", "nv12", resize="50%", rotate=90),
        converting("NV12 to a 224x224 tensor, rotated", "nv12", rotate=90, **tensor),
        converting("NV12 to RGB, mirrored", "nv12", flip="h"),
        converting(f"NV12 to {narrow} RGB", "nv12", resize=narrow),
        converting(f"{narrow} I420 to RGB", "i420", narrow),
        converting(f"{laptop} NV12 to RGB", "nv12", laptop),
        converting(f"{laptop} NV12 to RGBA", "nv12", laptop, format="rgba"),
        converting(f"{laptop} NV12 to RGB, rotated", "nv12", laptop, rotate=90),
        converting(f"{laptop} NV12 to a 224x224 tensor", "nv12", laptop, **tensor),
        converting(f"{laptop} RGB to I420", "rgb", laptop, format="i420"),
    ]


def _formats(size: Size, converting: Callable[..., Job]) -> list[Job]:
    def between(in_format: str, out_format: str, code: int | None = None, **options: object) -> Job:
        def opencv(frame: np.ndarray, out: np.ndarray) -> None:
            cv2.cvtColor(shaped(frame, in_format), code, shaped(out, out_format))

        peers = {libyuv.convert_name(in_format, out_format): partial(libyuv.convert, in_format, out_format, size)}
        peers |= {} if code is None else {"cvtColor": opencv}
        work = f"{in_format.upper()} to {out_format.upper()}" + (
            f", {options['chroma_filter']} chroma" if options else ""
        )
        return converting(work, in_format, peers, format=out_format, **options)

    def shaped(frame: np.ndarray, format: str) -> np.ndarray:
        return frame if frame.ndim == 3 else frame.reshape(-1, size.width, 2 if format == "yuyv" else 1)

    filtering = {"I420ToARGBMatrixFilter": partial(libyuv.i420_to_bgra_filtered, size)}
    return [
        between("i420", "rgba", cv2.COLOR_YUV2RGBA_I420, **TO_RGB),
        converting("I420 to BGRA", "i420", filtering, format="bgra", in_matrix="bt601"),
        between("nv12", "bgr", cv2.COLOR_YUV2BGR_NV12, **TO_RGB),
        between("yuyv", "bgra", cv2.COLOR_YUV2BGRA_YUY2, **TO_RGB),
        between("i010", "bgra", **TO_RGB),
        between("bgr", "i420", cv2.COLOR_BGR2YUV_I420, **TO_YUV),
        between("bgra", "nv12", **TO_YUV),
        between("i420", "nv12"),
        between("nv12", "i420"),
        between("yuyv", "i422"),
        between("i422", "yuyv"),
        between("i010", "p010"),
        between("rgb", "bgra", cv2.COLOR_RGB2BGRA),
        between("bgra", "rgb", cv2.COLOR_BGRA2RGB),
        converting("RGB to grey", "rgb", {"cvtColor": _into(cv2.cvtColor, cv2.COLOR_RGB2GRAY)}, format="gray"),
        converting("I420 to RGBA", "i420", format="rgba"),
        converting("NV12 to RGBA", "nv12", format="rgba"),
        converting("I420 to RGB", "i420"),
        converting("P010 to RGB48", "p010", format="rgb48"),
        converting("NV12 to RGB", "nv12"),
        converting("RGB to I420", "rgb", format="i420"),
        converting("RGBA to NV12", "rgba", format="nv12"),
        converting("PQ P010 to RGB, tone-mapped", "p010", in_transfer="pq"),
        converting("BT.2020 P010 to RGB, converted to sRGB", "p010", in_colorspace="bt2020"),
        converting("I420 to float RGBA", "i420", format="rgba", white=255),
    ]


def _geometry(size: Size, converting: Callable[..., Job]) -> list[Job]:
    third, small = Size(size.width // 3, size.height // 3), Size(224, 224)
    affine = affine_for(size)
    perspective = np.vstack([affine, [0.1 / size.width, 0.05 / size.height, 1]])
    face = cv2.getRotationMatrix2D((112, 112), 15, size.height / 400)

    def resizing(name: str, to: Size, flag: int, **options: object) -> Job:
        peer = {"resize": lambda frame, out: cv2.resize(frame, to, out, interpolation=flag)}
        return converting(f"RGB to {to}, {name}", "rgb", peer, resize=to, **options)

    def scaling(work: str, to: Size, **options: object) -> Job:
        plain = partial(converting, work, "i420", {"swscale": swscale.ToRgb(size, to)}, resize=to, in_matrix="bt601")
        return replace(plain(**options), as_peers=plain().call)

    def warping(name: str, matrix: np.ndarray, filter: str, flag: int) -> Job:
        peer = cv2.warpAffine if len(matrix) == 2 else cv2.warpPerspective
        peers = {peer.__name__: lambda frame, out: peer(frame, matrix, size, out, flag)}
        return converting(f"RGB, {name} warp, {filter}", "rgb", peers, warp=matrix, filter=filter)

    def blob(frame: np.ndarray, out: np.ndarray) -> None:
        out[:] = cv2.dnn.blobFromImage(frame, 1 / 255)[0]

    return [
        converting("RGB, rotated", "rgb", {"rotate": _into(cv2.rotate, cv2.ROTATE_90_CLOCKWISE)}, rotate=90),
        converting("RGB, mirrored", "rgb", {"flip": _into(cv2.flip, 1)}, flip="h"),
        converting(
            "I420, rotated",
            "i420",
            {"I420Rotate": partial(libyuv.rotate_i420, size)},
            format="i420",
            rotate=90,
            in_siting="center",
        ),
        resizing("area", third, cv2.INTER_AREA, filter="area"),
        resizing("bilinear, no antialiasing", small, cv2.INTER_LINEAR, filter="bilinear", no_antialias=True),
        resizing(
            "bicubic-opencv", Size(size.width * 4 // 3, size.height * 4 // 3), cv2.INTER_CUBIC, filter="bicubic-opencv"
        ),
        converting(
            f"I420 to {third} I420, area",
            "i420",
            {"I420Scale": partial(libyuv.shrink_i420, size, third)},
            format="i420",
            resize=third,
            filter="area",
            in_siting="center",
        ),
        scaling("I420 to a 224x224 tensor", small, layout="chw", **IMAGENET),
        scaling(f"I420 to {third} RGB", third),
        converting("RGB, half size, bicubic", "rgb", resize="50%"),
        converting("NV12 to a 224x224 tensor", "nv12", resize=small, layout="chw", in_matrix="bt601", **IMAGENET),
        converting("NV12 to a 224x224 tensor, `cover`", "nv12", resize=small, fit="cover", layout="chw", **IMAGENET),
        converting(
            "NV12 to a 640x640 tensor, `contain`",
            "nv12",
            resize="640x640",
            fit="contain",
            layout="chw",
            dtype="float16",
        ),
        converting("RGB to a `chw` tensor", "rgb", {"blobFromImage": blob}, layout="chw", dtype="float32"),
        warping("affine", affine, "bilinear", cv2.INTER_LINEAR),
        warping("affine", affine, "bicubic-opencv", cv2.INTER_CUBIC),
        warping("perspective", perspective, "bilinear", cv2.INTER_LINEAR),
        converting(
            "NV21, warped to a 224x224 tensor",
            "nv21",
            warp=face,
            warp_inverse=True,
            warp_size=small,
            filter="bilinear",
            layout="nc4hw4",
            **IMAGENET,
        ),
    ]


def _blending(size: Size, converting: Callable[..., Job], device_options: Mapping[str, Any]) -> list[Job]:
    random = np.random.default_rng(0)
    picture = random.integers(0, 256, (size.height, size.width, 3), np.uint8)
    logo = random.integers(0, 256, (size.height // 4, size.width // 4, 4), np.uint8)
    return [
        Job(
            "`add_weighted`, RGB",
            ("rgb", "bgr"),
            partial(gpuconv.add_weighted, alpha=0.3, **device_options),
            {"addWeighted": lambda a, b, out: cv2.addWeighted(a, 0.7, b, 0.3, 0, out)},
        ),
        Job(
            "`blend_linear`, RGB",
            ("rgb", "bgr", "weights", "weights"),
            partial(gpuconv.blend_linear, **device_options),
            {"blendLinear": lambda *inputs, out: cv2.blendLinear(*inputs, out)},
        ),
        Job(
            f"`resize`, {HEAT_MAPS} float channels, enlarged 8 times",
            ("heat maps",),
            partial(gpuconv.resize, size="800%", filter="bicubic-opencv", antialias=False, **device_options),
            {"resize": lambda maps, out: cv2.resize(maps, out.shape[1::-1], out, interpolation=cv2.INTER_CUBIC)},
        ),
        converting("I420 to RGB, blended with a colour", "i420", blend="#ff8000"),
        converting("I420 to RGB, blended by a mask", "i420", blend=picture, mask=picture[..., 0]),
        converting("I420 to RGB, with an overlay", "i420", overlay=logo, anchor="bottom-right"),
    ]


def _into(function: Call, argument: int) -> Call:
    return lambda frame, out: function(frame, argument, out)
