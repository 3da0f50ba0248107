import pytest

from gpuconv.sources.video import source as video
from tests.sources.video.nvdec.clips import DEEP, HEVC, make_clip


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """H.264 with B-frames, and keyframes at 0, 12 and 24."""
    return make_clip(tmp_path_factory.mktemp("clip") / "in.mp4")


@pytest.fixture(scope="session")
def deep_clip(tmp_path_factory):
    """10-bit HEVC, with PQ and its metadata."""
    light = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,1):max-cll=700,200"
    coding = (*HEVC, "-x265-params", f"log-level=none:colorprim=9:transfer=16:colormatrix=9:chromaloc=2:{light}")
    return make_clip(tmp_path_factory.mktemp("clip") / "in.mp4", *coding, *DEEP, frames=12)


@pytest.fixture
def seeks_pay(monkeypatch):
    """As they would in a long clip."""
    monkeypatch.setattr(video, "SEEK_COST", 0)
    monkeypatch.setattr(video, "LEAST_GAP", 2)
