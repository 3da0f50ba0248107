"""The tap tables have the properties that the kernels rely on."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuconv.model.filters import FILTERS
from gpuconv.planning.taps import AxisMap, build_taps

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)


@seeded
@given(
    st.integers(1, 700), st.integers(1, 700), st.integers(1, 2), st.booleans(), st.sampled_from(FILTERS), st.booleans()
)
def test_taps_keep_what_the_kernels_rely_on(source, output, subsampling, centred, filter, antialias):
    step = Fraction(source, output * subsampling)
    axis = AxisMap(-(-source // subsampling), output, (step - (1 if centred else Fraction(1, subsampling))) / 2, step)
    taps = build_taps(axis, filter, antialias)
    assert taps.start.min() >= 0 and taps.start.max() + taps.count <= axis.samples
    assert (np.diff(taps.start) >= 0).all()
    assert np.abs(taps.weights.sum(axis=1, dtype=float) - 1).max() < 1e-6


@pytest.mark.parametrize("filter", FILTERS)
def test_an_axis_that_does_not_change_has_one_tap(filter):
    taps = build_taps(AxisMap(50, 50, Fraction(0), Fraction(1)), filter, antialias=True)
    assert (taps.start.tolist(), taps.weights.tolist()) == (list(range(50)), [[1]] * 50)
