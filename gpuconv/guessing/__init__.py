"""Guesses the layout of a headerless file (a dump) from its length and content. docs/dumps.md describes the method."""
