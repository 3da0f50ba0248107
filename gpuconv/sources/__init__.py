"""Where frames come from. Opening a video imports no NumPy, so its decoder can start while that loads."""
