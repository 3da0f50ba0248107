"""Where frames go. A file appears under its final name only when it is whole."""
