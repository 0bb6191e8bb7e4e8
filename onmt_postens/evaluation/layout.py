"""Figure 2's layout: one line's candidates on a plane, the similar ones close together."""

import numpy as np


def plane_layout(similarities: np.ndarray) -> np.ndarray:
    """(n, 2) points from (n, n) cosines, by classical multidimensional scaling.

    Their distances stand for those between the unit vectors, sqrt(2 - 2 cos), and are exact for up to three
    different candidates. Equal candidates share a point. The points are centred on (0, 0), the first axis
    is the wider, and an axis that is not needed is all zeros. Any symmetric similarity may replace cosines.
    """
    matrix = np.asarray(similarities, dtype=float)
    points = np.zeros((len(matrix), 2))
    if len(matrix) < 2:
        return points
    # Cosines are inner products already, so centring them is all that the method has to do.
    centred = matrix - matrix.mean(axis=0) - matrix.mean(axis=1, keepdims=True) + matrix.mean()
    values, vectors = np.linalg.eigh((centred + centred.T) / 2)
    for axis in range(2):
        value, vector = values[-1 - axis], vectors[:, -1 - axis]
        if value > 1e-10:
            # An eigenvector's sign is arbitrary; fixing it keeps the picture from flipping between machines.
            sign = np.sign(vector[np.abs(vector) > 1e-6][0])
            points[:, axis] = sign * np.sqrt(value) * vector
    return points
