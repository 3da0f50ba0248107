"""Image files, singly or as a sequence. Only `headers` and `listing` can be imported without NumPy and Pillow."""
