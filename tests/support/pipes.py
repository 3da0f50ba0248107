"""Pipes that a test feeds, for an input that can be read only once."""

import os
import threading
from contextlib import contextmanager, suppress


@contextmanager
def pipe_of(*pieces):
    """Gives the path of a pipe. A piece is bytes to send, or an event that the sender waits for."""
    reading, writing = os.pipe()

    def send():
        with suppress(BrokenPipeError), open(writing, "wb") as file:
            for piece in pieces:
                if isinstance(piece, threading.Event):
                    file.flush()
                    if not piece.wait(20):
                        return
                else:
                    file.write(piece)

    threading.Thread(target=send, daemon=True).start()
    try:
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)
