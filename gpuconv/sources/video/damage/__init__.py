"""Answers the question "Is this video damaged?". A video is damaged if picture data is missing.

The only entry point is `detector.DamageDetector`. It combines the errors in FFmpeg's log with these checks, which find
the damage that FFmpeg does not report:

- `truncation.py` finds a file that is shorter than its container declares.
- `holes.py` finds data that is lost in the middle of a container.
- `transport_stream.py` finds lost packets in MPEG-TS.
- `bitstream.py` finds zeroed or incomplete data inside coded pictures.

`chunks.py` has the container parsing that these checks share.
"""
