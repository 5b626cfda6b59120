"""Installs PostgreSQL, pgvector and Valkey from conda-forge, in a cache that all homes share."""

import asyncio
import os
import shutil
import sys
import tempfile
from pathlib import Path

from auction_recs.embedded.file_locks import acquire_file_lock

# A data directory can be opened only by the major version that created it.
POSTGRES_MAJOR = 18
PACKAGES = [f"postgresql {POSTGRES_MAJOR}.*", "pgvector >=0.8", "valkey-server >=8"]


class EmbeddedServerError(Exception):
    """An embedded server cannot run. The message gives the cause and the fix."""


def ensure_servers_installed(cache_directory: Path) -> Path:
    """Install the servers in `cache_directory` if needed, and return their `bin` directory."""
    return ensure_packages_installed(cache_directory / f"servers-{POSTGRES_MAJOR}", PACKAGES)


def ensure_packages_installed(prefix: Path, packages: list[str]) -> Path:
    """Install the conda specs `packages` in `prefix` if needed, and return its `bin` directory."""
    cache_directory = prefix.parent
    marker_path = prefix / "complete"
    if not marker_path.exists():
        previous_umask = os.umask(0o022)  # root's servers run as another user
        try:
            cache_directory.mkdir(parents=True, exist_ok=True)
            with acquire_file_lock(cache_directory / "install.lock"):
                if not marker_path.exists():
                    _install_packages(prefix, packages)
                    marker_path.touch()
        except OSError as error:
            raise EmbeddedServerError(
                f"Cannot install the servers in {cache_directory}: {error}\n"
                "Set AUCTION_RECS_CACHE to a writable directory."
            ) from error
        finally:
            os.umask(previous_umask)
    return prefix / "bin"


def _install_packages(prefix: Path, packages: list[str]) -> None:
    sys.stderr.write("Downloading PostgreSQL, pgvector and Valkey (once)\n")
    shutil.rmtree(prefix, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=prefix.parent) as download_directory:
        try:
            asyncio.run(_download_packages(prefix, packages, Path(download_directory)))
        except Exception as error:  # rattler's errors share no other base class
            raise EmbeddedServerError(
                f"Could not download PostgreSQL, pgvector and Valkey from conda-forge: {error}\n"
                "The first run needs the network, or a mirror in AUCTION_RECS_CONDA_CHANNEL. "
                "To use existing servers instead, set DATABASE_URL (PostgreSQL with pgvector) "
                "and BROKER_URL (Valkey or Redis)."
            ) from error


async def _download_packages(prefix: Path, packages: list[str], download_directory: Path) -> None:
    import rattler

    records = await rattler.solve(
        [os.environ.get("AUCTION_RECS_CONDA_CHANNEL") or "conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=download_directory / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, prefix, cache_dir=download_directory / "packages", show_progress=False
    )
