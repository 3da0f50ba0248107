"""The `gpuconv` command: it parses and prints, and the library does the rest."""

import os
import signal
import sys
from types import FrameType
from typing import NoReturn

INTERRUPTED = 130


class _Signalled(KeyboardInterrupt):
    """Unwinds as Ctrl-C does, so that a run which is told to stop leaves only whole files."""


def _stop(number: int, frame: FrameType | None) -> NoReturn:
    for other in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(other, signal.SIG_IGN)  # a second one must not cut the tidying short
    raise _Signalled(number)


def main() -> NoReturn:
    # The reference's products are small and already run side by side; BLAS's own threads would only slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                signal.signal(number, _stop)
        from gpuconv.cli.commands import run

        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt as interrupt:
        try:
            print("Interrupted.", file=sys.stderr, flush=True)
        finally:
            # At once: a normal exit would wait for a worker that is still converting a frame.
            os._exit(128 + interrupt.args[0] if isinstance(interrupt, _Signalled) else INTERRUPTED)
