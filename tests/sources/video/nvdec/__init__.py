"""Tests `--decoder nvdec`. The tests run on the mock GPU in tests/support/nvdec."""
