import pytest

from ..project.clinics import write_clinics


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("relate_harmonize.widgets.mapping.panel.SECONDS_BEFORE_CHECKING", 0)


@pytest.fixture
def clinics(tmp_path, monkeypatch):
    project = write_clinics(tmp_path / "clinics")
    monkeypatch.chdir(tmp_path / "clinics")
    return project
