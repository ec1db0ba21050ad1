"""Harmonize, relate and impute pooled cohort studies.

Each name loads its stage on first use, so that importing the package costs next to nothing.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_STAGE_OF = {
    "HarmonizeError": "support.errors",
    "Cancelled": "support.progress",
    "Cohorts": "cohorts",
    "Variable": "cohorts",
    "read_table": "reading",
    "write_table": "reading",
    "read_map": "mapping",
    "write_map": "mapping",
    "draft_map": "mapping.drafting",
    "import_rmonize": "mapping.importing",
    "import_psharmonize": "mapping.importing",
    "check_map": "harmonization",
    "harmonize": "harmonization",
    "trace": "harmonization",
    "centre_batches": "batch",
    "drop_sparse": "batch",
    "relate": "clustering",
    "impute": "imputation",
    "CohortImputer": "imputation.transformer",
    "pool": "analysis",
    "table_one": "analysis",
    "evaluate": "evaluation",
    "report": "reporting",
    "aibl_adni_map": "simulate",
    "example_studies": "simulate",
    "save": "project",
    "load": "project",
    "Project": "project",
    "Workbench": "widgets",
}

__all__ = sorted(_STAGE_OF)


def __getattr__(name: str) -> Any:
    if name not in _STAGE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_STAGE_OF[name]}", __name__), name)


def __dir__() -> list[str]:
    return list(__all__)
