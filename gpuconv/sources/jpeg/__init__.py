"""Parses JPEG pictures and checks them for damage. Image files, TIFF strips and Motion JPEG videos all use this.

`segments` is imported whenever a video is opened, so it must not import NumPy.
"""
