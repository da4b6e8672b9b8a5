"""Lengths and principal components, which the scores share. Each array has a row for each image."""

import numpy as np

# Distances are exact along this many principal axes. What lies outside them counts by its length alone, which keeps
# scoring cheap beside a small network with thousands of features.
AXES = 256


def squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def unit_length(rows: np.ndarray) -> np.ndarray:
    return rows / np.sqrt(squared_lengths(rows)).clip(min=1e-12)[:, None]


def principal_axes(scatter: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """A symmetric matrix's largest eigenvalues, and their eigenvectors as columns."""
    # All are computed: LAPACK's search for only some fails where many are equal, as with fewer images than features.
    values, vectors = np.linalg.eigh(scatter)
    return values[-most:], vectors[:, -most:].copy()


def principal_components(rows: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows' mean, and their leading components as columns."""
    mean = rows.mean(axis=0)
    centred = rows - mean
    if len(rows) >= rows.shape[1]:
        return mean, principal_axes(centred.T @ centred, most)[1]
    _, mixtures = principal_axes(centred @ centred.T, most)  # of the rows, which is the smaller problem
    return mean, np.linalg.qr(centred.T @ mixtures)[0]


def reconstruction_errors(rows: np.ndarray, mean: np.ndarray, components: np.ndarray) -> np.ndarray:
    """The squared length of what lies outside the components."""
    centred = rows - mean
    return squared_lengths(centred - centred @ components @ components.T)
