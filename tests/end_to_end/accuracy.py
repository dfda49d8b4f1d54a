"""How results are compared with their references."""

import numpy as np


def relative_error(actual, expected):
    """‖actual − expected‖ / ‖expected‖, the measure of every bound in the docs."""
    assert actual.shape == expected.shape
    return np.linalg.norm(np.asarray(actual) - expected) / np.linalg.norm(expected)


def assert_close(actual, expected, bound=1e-5, what=None):
    assert actual.shape == expected.shape, what
    assert np.linalg.norm(actual - expected) <= bound * np.linalg.norm(expected), what
