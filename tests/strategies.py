"""Inputs for property tests. They lie apart, so that the helpers need no test tools."""

import numpy as np
from hypothesis import strategies as st


@st.composite
def box_arrays(draw, min_size=0, max_size=6):
    """Whole-number xyxy boxes within 40 by 40."""
    box = st.tuples(st.integers(0, 20), st.integers(0, 20), st.integers(1, 20), st.integers(1, 20))
    boxes = np.array(draw(st.lists(box, min_size=min_size, max_size=max_size)), float).reshape(
        -1, 4
    )
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
