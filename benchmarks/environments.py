"""Each peer is installed under .cache on first use, so that its dependencies stay out of the product's."""

import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
CACHE = HERE.parent / ".cache"


def peer_python(name):
    """The Python of an environment that holds what requirements-NAME.txt pins."""
    pins, python = HERE / f"requirements-{name}.txt", CACHE / name / "bin" / "python"

    def install(folder):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--requirement", pins], check=True)

    build_if_changed(CACHE / name, [pins], install)
    return python


def build_if_changed(folder, sources, build):
    stamp, content = folder / "built-from", b"".join(path.read_bytes() for path in sources)
    if not stamp.exists() or stamp.read_bytes() != content:
        shutil.rmtree(folder, ignore_errors=True)
        build(folder)
        stamp.write_bytes(content)
