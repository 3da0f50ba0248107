"""Every kernel variant compiles with NVRTC, and its structs are laid out as Python packs them. No GPU is needed."""

from itertools import product

import pytest

from gpuconv.backends import abi
from gpuconv.backends.cuda import source
from gpuconv.planning.colour import SITINGS
from gpuconv.planning.filters import FILTERS
from gpuconv.planning.formats import READABLE, WRITABLE
from gpuconv.planning.plan import Sampler, Step, build_plan
from tests.emulator import build
from tests.support import spec_for


def every_structure():
    options = product(READABLE, WRITABLE, SITINGS, FILTERS, (None, "#ffffff"))
    specs = (
        spec_for((4, 4), given.name, format=made.name, in_siting=siting, chroma_filter=filter, blend=blend)
        for given, made, siting, filter, blend in options
    )
    return list(dict.fromkeys(build_plan(spec).passes[0].structure for spec in specs))


def compile_for(architecture, text):
    """The cubin and the compiler's log. CuPy adds -ftz=true to the product's options."""
    nvrtc = pytest.importorskip("cupy").cuda.nvrtc
    program = nvrtc.createProgram(text, "pass.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*source.NVRTC_OPTIONS, "-ftz=true", f"-arch={architecture}", "-Xptxas=-v"])
        return nvrtc.getCUBIN(program), nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    finally:
        nvrtc.destroyProgram(program)


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90", "sm_120"])
def test_every_variant_compiles_cleanly(architecture):
    structures = every_structure()
    assert {structure.sampler for structure in structures} == set(Sampler)
    for structure in structures:
        cubin, log = compile_for(architecture, source.kernel_source(structure))
        assert "warning" not in log
        kernels = source.KERNELS[structure.sampler]
        assert all(f".text.{name}\0".encode() in cubin for name in kernels)
        assert log.count(" 0 bytes stack frame, 0 bytes spill stores") == len(kernels), log


STRUCTS = {
    **{name: getattr(abi, name.upper()) for name in ("Component", "Layout", "Upsampling", "Structure", "Values")},
    **{name: getattr(abi, name.upper()) for name in ("Plane", "Axis", "Grid", "Arguments")},
    "Launch": source.LAUNCH,
}


def assertions(*conditions):
    text = source.kernel_source(every_structure()[0])
    return text + "".join(f'static_assert({condition}, "{condition}");\n' for condition in conditions)


def test_python_and_cpp_agree_on_members_and_numbers():
    conditions = [f"{member.name} == {member.value}" for member in (*Sampler, *Step)]
    for name, dtype in STRUCTS.items():
        for member, (kind, offset) in dtype.fields.items():
            conditions.append(f"__builtin_offsetof({name}, {member}) == {offset}")
            conditions.append(f"sizeof({name}::{member}) == {kind.itemsize}")
    assert build.kernels(assertions(*conditions)).argument_bytes() == source.LAUNCH.itemsize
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
