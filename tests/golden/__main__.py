"""Remake the stored digests: python -m tests.golden"""

from tests.golden.cases import CASES
from tests.golden.digests import remake

remake(CASES)
