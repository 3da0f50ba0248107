"""Reads the log that FFmpeg writes while it decodes a video. No other part of `sources/video` knows the log's text.

`frames.DecoderLog` receives every line. It reads the frame descriptions itself, and uses `streams.py` for the stream
info and `errors.py` for the errors. `nvdec.py` recognises failures of the GPU.
"""
