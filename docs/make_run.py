"""Draws run.svg from a real run on a terminal: its progress bar halfway, and then its summary."""

import io
import os
import pty
import re
import shlex
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.text import Text

DOCS = Path(__file__).resolve().parent
COMMAND = "gpuconv convert samples/motion.mp4 frames/ --resize 1280x"


def shown_by(command: str) -> str:
    ours, theirs = pty.openpty()
    shown = b""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "samples").symlink_to(DOCS.parent / "samples")
        terminal = {"TERM": "xterm-256color", "COLUMNS": "110"}
        with subprocess.Popen([sys.executable, "-m", *shlex.split(command)], stderr=theirs, cwd=folder, env=terminal):
            os.close(theirs)
            with suppress(OSError):  # how Linux ends a terminal
                while chunk := os.read(ours, 4096):
                    shown += chunk
    return shown.decode()


def main() -> None:
    *bars, summary = re.sub(r"\x1b\[(\?25[hl]|1A)|\r", "", shown_by(COMMAND)).split("\x1b[2K")
    bars = [bar.strip() for bar in bars if " left" in bar]
    console = Console(record=True, width=114, file=io.StringIO())
    console.print(Text.from_ansi(f"$ {COMMAND}\n{bars[(len(bars) - 1) // 2]}\n{summary.rstrip()}"))
    (DOCS / "run.svg").write_text(re.sub(r"(?s)@font-face \{.*?\}\s*", "", console.export_svg(title="gpuconv")))


if __name__ == "__main__":
    main()
