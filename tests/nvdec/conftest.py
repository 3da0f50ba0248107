import sys

import pytest

from tests.nvdec.stand_in import StandIn


@pytest.fixture
def card(tmp_path_factory, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("FFmpeg has NVDEC only on Linux")
    return StandIn(tmp_path_factory.mktemp("card"), monkeypatch)
