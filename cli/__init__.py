"""The `gpuconv` command. It parses arguments and prints results, and the library does all the other work."""

import gc
import os
import sys
from typing import NoReturn

from gpuconv.cli.process import Interruptions, ignore_stderr_errors


def main() -> NoReturn:
    """Run the command line of this process, and exit."""
    # The reference's matrix products are small and already run in parallel. BLAS threads would only slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Without this, a local Dask worker would import modules from the working folder.
    os.environ["PYTHONSAFEPATH"] = "1"
    ignore_stderr_errors()
    with Interruptions():
        gc.disable()  # Imports make many objects, and no garbage.
        from gpuconv.cli.commands import run

        gc.freeze()
        gc.enable()
        code = run(sys.argv[1:])
    gc.freeze()  # Skip the garbage collection at exit. All files are closed, and it takes a tenth of a short run.
    sys.exit(code)
