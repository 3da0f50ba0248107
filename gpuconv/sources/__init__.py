"""The sources of frames: videos, image files, raw frames, y4m and NumPy arrays.

Opening a video must not import NumPy, so that the decoder can start while NumPy loads.
"""
