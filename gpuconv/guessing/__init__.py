"""The layout of a headerless file, from its length and its content. docs/dumps.md describes the method."""
