"""Runs one conversion: a job with its pipeline, a reader, or a call on arrays."""
