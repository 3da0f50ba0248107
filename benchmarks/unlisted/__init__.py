"""Faulty converters that a model wrote without sight of the diagnosis or of its list of faults.

The diagnosis was tuned on `develop`. It first met `held_out` when it was finished.
"""
