"""Simulated studies with known truth: examples to learn on, and workloads to measure on."""

from .downloads import ExampleStudies, aibl_adni_map, example_studies
from .laboratories import lab_studies

__all__ = ["ExampleStudies", "aibl_adni_map", "example_studies", "lab_studies"]
