"""Compares converted frames with the float64 reference.

The modules here check one of gpuconv's own devices, on a user's input or on seeded noise. `against` checks the output
of another program, and `diagnosis` explains why that output differs.
"""
