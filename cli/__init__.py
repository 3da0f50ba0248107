"""The `gpuconv` command: it parses and prints, and the library does the rest."""

import gc
import os
import sys
from typing import NoReturn

from gpuconv.cli.process import Interruptions, make_stderr_harmless


def main() -> NoReturn:
    # The reference's products are small and already run side by side; BLAS's own threads would only slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ["PYTHONSAFEPATH"] = "1"  # or a worker process would import modules from the working folder
    make_stderr_harmless()
    with Interruptions():
        from gpuconv.cli.commands import run

        code = run(sys.argv[1:])
    gc.freeze()  # all files are closed, and a last search for cycles would be a tenth of a short run
    sys.exit(code)
