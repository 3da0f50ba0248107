"""The types that all other packages share: pixel formats, geometry, colour, timing, and descriptions of frames."""
