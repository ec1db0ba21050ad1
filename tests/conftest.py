from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def public_data():
    """The folder of public studies beside the checkout. Tests that need it skip where it is absent."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return folder
