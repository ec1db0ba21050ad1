"""The simulated example as a project."""

from pathlib import Path

from .definition import Project

FOLDER = "simulated-example"


def example_project(folder: Path) -> Project:
    """Write the simulated studies and their map into `folder`. A map that is already there is kept."""
    from ..simulate import example_studies

    example = example_studies(folder)
    return Project(example.sources, map_file=example.map_path)
