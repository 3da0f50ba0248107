"""Where frames come from. Nothing here imports NumPy, so a decoder can start while that loads."""
