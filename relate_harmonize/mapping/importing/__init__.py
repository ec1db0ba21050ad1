"""Maps from other tools' sheets. Their R text is parsed and translated, never run."""

from .imported import Imported
from .psharmonize import import_psharmonize
from .rmonize import import_rmonize

__all__ = ["Imported", "import_psharmonize", "import_rmonize"]
