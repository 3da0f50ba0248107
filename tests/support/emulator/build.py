"""Compiles kernel sources for the host, and caches each library under a hash of all its inputs."""

import ctypes
import hashlib
import os
import re
import subprocess
from functools import cache
from pathlib import Path

from gpuconv import _native

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
CACHE = ROOT / "build" / "emulator"

SANITIZED = hasattr(ctypes.CDLL(None), "__asan_init")
FLAGS = [
    *("-std=c++17", "-O1", "-fPIC", "-shared", "-ffp-contract=off", "-fno-strict-aliasing", f"-I{HERE}"),
    *(["-mfma"] if "avx2" in _native.instruction_sets() else []),
]
# ASan cannot follow fibres, so it must leave the stack alone. UBSan's bounds check covers local arrays.
KERNEL_FLAGS = [
    *(["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "--param=asan-stack=0"] if SANITIZED else []),
    *("-fsanitize=alignment", "-fsanitize-recover=alignment"),
]


class CompileError(Exception):
    """The host's C++ compiler refused a source."""


def _compile(source, flags):
    headers = (HERE / "shim.h").read_text() + (ROOT / "kernels/cpu/threads.h").read_text()
    library = CACHE / f"{hashlib.sha256(repr((source, flags, headers)).encode()).hexdigest()[:24]}.so"
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = library.with_suffix(f".{os.getpid()}")
        compiler = subprocess.run(
            [os.environ.get("CXX", "c++"), *flags, "-x", "c++", "-", "-o", partial],
            input=source,
            capture_output=True,
            text=True,
            env={name: value for name, value in os.environ.items() if name != "LD_PRELOAD"},
            check=False,
        )
        if compiler.returncode:
            raise CompileError(compiler.stderr)
        partial.replace(library)
    return str(library)


@cache
def runtime():
    """Return the library of runtime.cpp, whose function `emulate` runs one launch."""
    library = ctypes.CDLL(_compile((HERE / "runtime.cpp").read_text(), FLAGS), ctypes.RTLD_GLOBAL)
    library.emulate.restype = ctypes.c_char_p
    library.emulate.argtypes = [*[ctypes.c_void_p] * 5, ctypes.c_size_t, ctypes.c_uint]
    return library


@cache
def kernels(source):
    """Return a library that has `argument_bytes`, and for each kernel `enter_NAME` and `most_threads_NAME`."""
    entries = "".join(
        f'extern "C" void enter_{name}(const void* launch) {{ {name}(*static_cast<const Launch*>(launch)); }}\n'
        f'extern "C" int most_threads_{name}() {{ return {bound}; }}\n'
        for bound, name in re.findall(r"__launch_bounds__\(([^,)]*).*?\)\s+(\w+)\(const Launch \w+\)", source)
    )
    unit = f'#include "shim.h"\n{source}\n{entries}extern "C" int argument_bytes() {{ return sizeof(Launch); }}\n'
    runtime()
    return ctypes.CDLL(_compile(unit, FLAGS + KERNEL_FLAGS))
