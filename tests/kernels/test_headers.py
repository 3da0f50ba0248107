"""Each header of the CPU kernels compiles alone, and the order of the headers does not matter."""

import os
import platform
import subprocess
import sysconfig
from pathlib import Path

import pytest

CPU = Path(__file__).parents[2] / "kernels" / "cpu"
HEADERS = sorted(path.relative_to(CPU).as_posix() for path in CPU.rglob("*.h"))

# The flags that CMakeLists.txt gives to each instruction set.
FLAGS = {
    "portable": [],
    "avx2": ["-mavx2", "-mfma", "-mf16c", "-mbmi", "-mbmi2", "-mpopcnt", "-DGPUCONV_AVX2"],
    "avx512": ["-mavx512bw", "-mavx512vbmi", "-mfma", "-DGPUCONV_AVX512"],
    "neon": ["-DGPUCONV_NEON"],
}
COMPILABLE = ["portable", "avx2", "avx512"] if platform.machine() == "x86_64" else ["portable", "neon"]


def instruction_set_of(header):
    if header.startswith("arm/"):
        return "neon"
    if not header.startswith("x86/"):
        return "portable"
    return "avx512" if "avx512" in header else "avx2"


def check_syntax(headers, instruction_set):
    command = [os.environ.get("CXX", "c++"), "-std=c++17", "-fsyntax-only", *FLAGS[instruction_set]]
    command += [f"-I{CPU}", f"-I{sysconfig.get_path('include')}", "-x", "c++", "-"]
    source = "".join(f'#include "{header}"\n' for header in headers)
    compiler = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert compiler.returncode == 0, compiler.stderr


@pytest.mark.parametrize("header", [header for header in HEADERS if instruction_set_of(header) in COMPILABLE])
def test_a_header_compiles_alone(header):
    check_syntax([header], instruction_set_of(header))


def test_the_headers_compile_in_reverse_order():
    """This uses AVX2 or NEON, because the generic headers then include more."""
    instruction_set = COMPILABLE[1]
    headers = [header for header in HEADERS if instruction_set_of(header) in ("portable", instruction_set)]
    headers.remove("generic/vector_portable.h")  # A unit has only one set of vector operations.
    check_syntax(reversed(headers), instruction_set)
