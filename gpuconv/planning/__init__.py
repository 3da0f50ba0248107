"""Turns the user's options into a Spec, and a Spec into a Plan of passes that the kernels can run.

Nothing in this package reads or writes files. Building a Spec does not import NumPy.
"""
