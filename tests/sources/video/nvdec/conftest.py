"""Provides the clips and settings that the NVDEC tests share."""

import pytest

from tests.sources.video.nvdec.clips import DEEP, HEVC, make_clip
from tests.support.skipping import always_skip


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Return an H.264 clip with B-frames, and with keyframes at 0, 12 and 24."""
    return make_clip(tmp_path_factory.mktemp("clip") / "in.mp4")


@pytest.fixture(scope="session")
def deep_clip(tmp_path_factory):
    """Return a 10-bit HEVC clip with the PQ transfer and HDR metadata."""
    hdr = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,1):max-cll=700,200"
    coding = (*HEVC, "-x265-params", f"log-level=none:colorprim=9:transfer=16:colormatrix=9:chromaloc=2:{hdr}")
    return make_clip(tmp_path_factory.mktemp("clip") / "in.mp4", *coding, *DEEP, frames=12)


@pytest.fixture
def seeks_pay(monkeypatch):
    """Make every seek worthwhile, as it would be in a long clip."""
    always_skip(monkeypatch, by="seeking")
