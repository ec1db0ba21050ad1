import hashlib
import json
from pathlib import Path

from jupyter_core.paths import jupyter_path

import relate_harmonize as rh

EXTENSION = Path(__file__).parents[2] / "extension"


def test_the_bundle_was_built_from_the_present_source():
    sources = [EXTENSION / "package.json", *(EXTENSION / "src").iterdir()]
    digests = {
        path.relative_to(EXTENSION).as_posix(): hashlib.sha256(path.read_text("utf-8").encode()).hexdigest()
        for path in sources
    }
    stamp = json.loads((EXTENSION / "built-from.json").read_text())
    assert stamp == digests, "run `npm ci && npm run build` in extension/"


def test_installing_the_package_installs_this_bundle():
    built = json.loads((EXTENSION / "labextension" / "package.json").read_text())
    places = [Path(folder, "relate-harmonize") for folder in jupyter_path("labextensions")]
    assert any((place / built["jupyterlab"]["_build"]["load"]).is_file() for place in places)
    assert built["version"] == rh.__version__


def test_the_lock_file_names_no_registry():
    packages = json.loads((EXTENSION / "package-lock.json").read_text())["packages"]
    assert [name for name, package in packages.items() if "resolved" in package] == []
