"""The variants of each fault, with the sentence that reports each one.

Every function that the table in `faults.py` names takes the fault model and the faults that are already set. It yields
the variants that are possible in that conversion, the most likely first.
"""
