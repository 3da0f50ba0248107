"""A process that is killed, as far as the disk can tell."""

import os
from contextlib import contextmanager, suppress

import pytest

from gpuconv.batching.record import BatchRecord
from gpuconv.system.atomic import OutputFile


class DeadError(Exception):
    pass


@contextmanager
def dying_after(allowed):
    """After so many changes, nothing reaches the disk, not even the tidying up. Gives the changes that were tried."""
    calls = []

    def mortal(function):
        def call(*given, **named):
            calls.append((function.__name__, *map(str, given[:1])))
            if len(calls) > allowed:
                raise DeadError
            return function(*given, **named)

        return call

    def append(record, line, add=BatchRecord.append):
        return (add if "flags" in line else mortal(add))(record, line)

    with pytest.MonkeyPatch.context() as patch, suppress(DeadError):
        for name in ("replace", "unlink", "rmdir"):
            patch.setattr(os, name, mortal(getattr(os, name)))
        patch.setattr(OutputFile, "write", mortal(OutputFile.write))
        patch.setattr(BatchRecord, "append", append)
        yield calls
