"""A hatch build hook that adds conda-forge's build of gensim to this project's wheel.

Delete `builds/` once gensim has a wheel for Python 3.14.
"""

import os
import platform
import tarfile
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import urlopen
from zipfile import ZipFile

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from rattler import Channel

PACKAGE_NAME = "gensim-4.4.0-py314ha0b5721_4"
PACKAGE_SHA256 = "e084c8a2e506f980a37bf6b53934c7c23dbc542c243db762256a29b2a1e64412"
WHEEL_TAG = "cp314-cp314-linux_x86_64"
TIMEOUT_SECONDS = 180


class GensimBuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if platform.machine() != "x86_64":  # pyproject.toml then depends on builds/gensim
            return
        self._temporary_directory = TemporaryDirectory()
        directory = Path(self._temporary_directory.name)
        with (
            ZipFile(BytesIO(download_package())) as package,
            tarfile.open(fileobj=package.open(f"pkg-{PACKAGE_NAME}.tar.zst"), mode="r|zst") as tar,
        ):
            tar.extractall(directory, filter="data")
        (licence_path,) = directory.rglob("site-packages/gensim-*/licenses/COPYING")
        (package_directory,) = directory.rglob("site-packages/gensim")
        included_paths = {licence_path: "gensim/COPYING"}
        for path in package_directory.rglob("*"):
            relative_path = path.relative_to(package_directory)
            if path.suffix in {".py", ".so"} and relative_path.parts[0] != "test":
                included_paths[path] = f"gensim/{relative_path}"
        build_data["force_include"] |= {str(path): name for path, name in included_paths.items()}
        build_data.update(pure_python=False, tag=WHEEL_TAG)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if hasattr(self, "_temporary_directory"):
            self._temporary_directory.cleanup()


def download_package() -> bytes:
    channel = Channel(os.environ.get("AUCTION_RECS_CONDA_CHANNEL") or "conda-forge")
    url = f"{channel.base_url}linux-64/{PACKAGE_NAME}.conda"
    try:
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response:  # noqa: S310 (checksum below)
            content = response.read()
    except OSError as error:
        raise RuntimeError(
            f"Could not download {PACKAGE_NAME}: {error}\n"
            "The build needs the network, or a mirror in AUCTION_RECS_CONDA_CHANNEL."
        ) from error
    if (digest := sha256(content).hexdigest()) != PACKAGE_SHA256:
        raise RuntimeError(f"{PACKAGE_NAME} must have the SHA-256 {PACKAGE_SHA256}, got {digest}")
    return content
