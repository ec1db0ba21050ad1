import pytest

from .clinics import write_clinics


@pytest.fixture
def clinics(tmp_path):
    return write_clinics(tmp_path / "clinics")
