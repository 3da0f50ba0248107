"""Kernels of every kind compile with NVRTC, and their structs match those that Python packs. No GPU is needed."""

import re
from functools import cache

import numpy as np
import pytest

from gpuconv.backends import abi
from gpuconv.backends.cuda import source
from gpuconv.backends.cuda.chroma_downsampling import join_yuv420_passes
from gpuconv.model.colour import ColourTags
from gpuconv.model.colour_space import COLOUR_SPACES
from gpuconv.model.formats import FORMATS
from gpuconv.model.frames import FrameFormat
from gpuconv.model.geometry import BORDERS, Size
from gpuconv.options.table import Options
from gpuconv.planning.arrays import ELEMENT_TYPES, add_weighted_plan, blend_linear_plan, resize_plan
from gpuconv.planning.colour_management import OutputNeeds
from gpuconv.planning.passes import Role, Sampler, SampleType, StepKind
from gpuconv.planning.plan import build_plan
from gpuconv.planning.spec import build_spec
from gpuconv.verification.cases import cases
from tests.support import spec_for
from tests.support.covering import covering, plan_of, traits
from tests.support.emulator import build


@cache
def covering_structures():
    """Return a few structures that together use every branch that the self-test and the array functions use."""
    plans = [plan_of(case) for case in cases()]
    plans.append(build_plan(spec_for((8, 8), "rgba", decoded=True)))
    plans += [build_plan(layer.spec) for plan in plans for layer in plan.spec.layers if layer.spec.conversion]
    pq = FrameFormat.packed(FORMATS["rgb"], Size(8, 8), ColourTags(transfer=16))
    plans.append(build_plan(build_spec(pq, Options(), needs=OutputNeeds(space=COLOUR_SPACES["adobe-rgb"]))))
    for dtype in ELEMENT_TYPES:
        plans += resize_plan(dtype, Size(4, 4), Size(9, 9), "bicubic", True, 3), blend_linear_plan(dtype, Size(4, 4), 3)
        plans.append(add_weighted_plan(dtype, Size(4, 4), 1, 0.5, None))
    plans.append(resize_plan("uint32", Size(4, 4), Size(9, 9), "bicubic", True, 1))
    return covering(
        {pass_.structure: traits(pass_.structure) for plan in plans for pass_ in join_yuv420_passes(plan.passes)}
    )


def compile_for(architecture, text):
    """Return the compiled code and the log. The code is a cubin, or PTX for an architecture such as compute_90."""
    nvrtc = pytest.importorskip("cupy").cuda.nvrtc
    program = nvrtc.createProgram(text, "pass.cu", [], [])
    try:
        nvrtc.compileProgram(
            program, [*source.NVRTC_OPTIONS, *source.ADDED_BY_CUPY, f"-arch={architecture}", "-Xptxas=-v"]
        )
        code = nvrtc.getCUBIN(program) if architecture.startswith("sm") else nvrtc.getPTX(program)
        return code, nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    finally:
        nvrtc.destroyProgram(program)


def test_the_variants_tried_cover_the_tables():
    structures = covering_structures()
    assert {structure.sampler for structure in structures} == set(Sampler)
    assert {kind for structure in structures for kind, _ in structure.steps} == set(StepKind)
    assert {structure.layouts[Role.RESULT].type for structure in structures} == set(SampleType)


@pytest.mark.parametrize(("architecture", "first"), [*(("sm_90", n) for n in range(6)), ("sm_75", 0), ("sm_120", 1)])
def test_the_variants_compile_cleanly(architecture, first):
    for structure in covering_structures()[first::6]:
        cubin, log = compile_for(architecture, source.kernel_source(structure))
        assert "warning" not in log
        kernels = source.KERNELS[structure.sampler]
        assert all(f".text.{name}\0".encode() in cubin for name in kernels)
        assert log.count(" 0 bytes stack frame, 0 bytes spill stores") == len(kernels), (structure, log)


def test_a_kernel_compiles_with_the_options_that_cupy_adds(monkeypatch):
    compiler = pytest.importorskip("cupy").cuda.compiler
    monkeypatch.setattr(
        compiler, "_get_arch_for_options_for_nvrtc", lambda arch: ("-arch=sm_90", "cubin")
    )  # CuPy would ask a card.
    cubin, _ = compiler.compile_using_nvrtc(source.kernel_source(covering_structures()[0]), source.NVRTC_OPTIONS, "90")
    assert cubin.startswith(b"\x7fELF")
    assert not set(source.NVRTC_OPTIONS) & set(source.ADDED_BY_CUPY)


def test_an_affine_warp_has_at_most_eight_float64_instructions_a_pixel():
    (pass_,) = build_plan(spec_for((8, 8), "rgb", warp="1,0.2,0,0,1,0", filter="bilinear")).passes
    ptx, _ = compile_for("compute_90", source.kernel_source(pass_.structure))
    affine = ptx.decode().partition(".entry affine")[2].partition(".entry")[0]
    before, loop = affine.split('.pragma "nounroll"')[:2]  # The loop over a thread's pixels comes first.

    def count(text):
        return len(re.findall(r"^\s*(?!ld\.|mov\.)\w\S*\.f64\b", text, re.MULTILINE))

    assert count(loop) > 0 and count(before) + count(loop) == count(affine)
    assert count(before) / source.WARP_PIXELS + count(loop) <= 8


LAUNCH = source.launch_type(np.dtype("f4"))
NAMES = (
    "Component",
    "Layout",
    "Upsampling",
    "Step",
    "Field",
    "Blocks",
    "Mosaic",
    "Structure",
    "Channel",
    "Axis",
    "Grid",
    "Box",
    "Warp",
    "Arguments",
)
STRUCTS = {name: getattr(abi, name.upper()) for name in NAMES} | {"Staging": source.STAGING, "Launch": LAUNCH}


def assertions(*conditions):
    text = source.kernel_source(build_plan(spec_for((4, 4))).passes[0].structure)
    return text + "".join(f'static_assert({condition}, "{condition}");\n' for condition in conditions)


def test_python_and_cpp_agree_on_members_and_numbers():
    conditions = [
        f"{member.name} == {member.value}" for member in (*Sampler, *StepKind, *SampleType, *Role, *source.Access)
    ]
    conditions += (f"BORDER_{border.upper()} == {number}" for number, border in enumerate(BORDERS))
    for name, dtype in STRUCTS.items():
        for member, (kind, offset) in dtype.fields.items():
            conditions.append(f"__builtin_offsetof({name}, {member}) == {offset}")
            conditions.append(f"sizeof({name}::{member}) == {kind.itemsize}")
    assert build.kernels(assertions(*conditions)).argument_bytes() == LAUNCH.itemsize
    with pytest.raises(build.CompileError, match="width"):
        build.kernels(assertions("__builtin_offsetof(Arguments, width) == 0"))


def test_nvrtc_gives_the_structs_the_same_sizes():
    cubin, _ = compile_for(
        "sm_90", assertions(*(f"sizeof({name}) == {kind.itemsize}" for name, kind in STRUCTS.items()))
    )
    assert cubin.startswith(b"\x7fELF")


def test_sizes_and_values_are_not_compiled_in():
    specs = [
        spec_for((64, 64), resize="9x9", blend="#000000"),
        spec_for(
            (1921, 5), resize="200%", blend="#ffffff", alpha=1, filter="lanczos", in_range="full", in_siting="center"
        ),
    ]
    assert len({source.kernel_source(build_plan(spec).passes[0].structure) for spec in specs}) == 1
