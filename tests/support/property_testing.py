"""Shared Hypothesis settings and strategies."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

deterministic = settings(derandomize=True, deadline=None, max_examples=60, database=None)
random_generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
