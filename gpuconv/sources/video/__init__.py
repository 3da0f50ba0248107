"""Reads anything that FFmpeg decodes. Each stored frame is delivered once, with its own planes, tags and time.

Start with `source.py`. Its `VideoSource` owns a `Clip`, which runs one `Decoder` (one FFmpeg process) at a time.
`command.py` builds FFmpeg's arguments, `log/` reads FFmpeg's log, and `damage/` decides whether the video is damaged.
`sparse/` works out which packets need not be decoded.
"""
