"""Curation of multi-centre measurements: control-median centring, dropping sparse data, and PCA."""

from .centring import centre_batches
from .components import Components, pca
from .sparse import drop_sparse
from .viewing import centring_figures

__all__ = ["Components", "centre_batches", "centring_figures", "drop_sparse", "pca"]
