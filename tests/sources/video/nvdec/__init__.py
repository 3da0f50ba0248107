"""The tests of `--decoder nvdec`, and the stand-in for a card that they run on."""
