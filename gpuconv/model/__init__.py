"""The shared vocabulary: pixel formats, geometry, colour, timing, and descriptions of frames."""
