"""The sample scripts for batches run."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np

from tests.support import SAMPLES
from tests.support.batches import tree


def script(*command):
    Path("my videos").mkdir()
    shutil.copy(SAMPLES / "motion.mp4", "my videos")
    Path("my videos/bad.mp4").write_text("no video")
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    done = subprocess.run([*command, "my videos", "out"], capture_output=True, env=os.environ | {"PATH": path})
    assert (done.returncode, done.stdout) == (1, b"1 converted, 0 skipped, 1 failed\n"), done.stderr


def test_the_shell_script():
    script("sh", SAMPLES / "batch.sh")
    assert list(tree("out")) == ["motion/000000.jpg", "motion/000024.jpg", "motion/manifest.json"]
    assert Path("failed.txt").read_text() == "my videos/bad.mp4\n"


def test_the_python_script():
    script(sys.executable, SAMPLES / "batch.py")
    assert np.load("out/motion.npy").shape == (8, 3, 112, 112)
