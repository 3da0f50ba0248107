"""Works out which packets the selected frames need, so that FFmpeg can drop the others before its decoder.

1. `mp4_samples.py` reads the packets of a plain MP4 file directly. For any other file, FFmpeg copies them out.
2. `h264.py`, `hevc.py` and `other_codecs.py` read each packet's headers, and describe it as a `pictures.Picture`.
3. `listing.py` collects the descriptions in a `PacketList`, which knows the index and the time of every frame.
4. `routes.py` turns the list and the selected frames into a `Route` for each run of FFmpeg.

Any step raises `UnsureError` if it meets something that it cannot vouch for. The video is then decoded in full.
"""
