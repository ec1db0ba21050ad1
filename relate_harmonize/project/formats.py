"""What keeps stored files readable from one release to the next."""

from ..support.errors import HarmonizeError
from ..support.files import PathLike

STORED_TYPES = {
    "Cohorts": "cohorts",
    "Step": "cohorts",
    "Variable": "cohorts",
    "VariableMap": "mapping",
    "Draft": "mapping.drafting",
    "Imported": "mapping.importing.imported",
    "Findings": "harmonization",
    "RulePreview": "harmonization",
    "Components": "batch",
    "Related": "clustering",
    "Imputed": "imputation",
    "Evaluation": "evaluation",
    "Pooled": "analysis.pooling",
    **dict.fromkeys(
        ("TableOne", "Distributions", "GroupComparison", "StrategyComparison", "ShiftSensitivity"), "analysis"
    ),
}
"""The only classes that a file can name, and where each lives today.

Files hold these names and their fields' names, so a class may move but neither may be renamed, and a
new field needs a default.
"""


def require_format(contents: object, name: str, newest: int, path: PathLike) -> None:
    """Refuse another kind of file, or one that a later release wrote."""
    if not isinstance(contents, dict) or contents.get("format") != name:
        raise HarmonizeError(f"{path} is not a {name} file. Choose one that this package saved.")
    if contents.get("version") not in range(1, newest + 1):
        raise HarmonizeError(
            f"{path} has format version {contents.get('version')!r}, and this release reads up to "
            f"{newest}. Upgrade relate-harmonize."
        )
