import pytest

from ..project.clinics import write_clinics


@pytest.fixture
def clinics(tmp_path, monkeypatch):
    project = write_clinics(tmp_path / "clinics")
    monkeypatch.chdir(tmp_path / "clinics")
    return project
