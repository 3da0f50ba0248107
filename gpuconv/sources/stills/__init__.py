"""Reads image files, either one at a time or as a sequence.

`source` has the sources, and `reader` chooses the reader for each file type. Lost pixels are damage, and any other
flaw in a file causes at most a warning.

`listing`, `image_file`, `ffmpeg_source` and `ffmpeg_checks` are imported whenever a video is opened, so they
must not import NumPy or Pillow.
"""
