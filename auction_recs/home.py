"""The default locations of state and caches, and private files for secrets."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path


def _get_xdg_directory(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default) / "auction-recs"


def get_default_home() -> Path:
    return _get_xdg_directory("XDG_DATA_HOME", ".local/share")


def get_default_cache() -> Path:
    """Root's cache is world-readable, because its servers run as another user."""
    if os.geteuid() == 0:
        return Path("/var/cache/auction-recs")
    return _get_xdg_directory("XDG_CACHE_HOME", ".cache")


def create_private_directory(path: Path) -> Path:
    """Create `path` and any missing parent with mode 0700, and return `path`."""
    if not path.parent.exists():
        create_private_directory(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)
    return path


def write_private_file(path: Path, text: str) -> None:
    """Atomically replace `path` with a file of mode 0600 that contains `text`."""
    with tempfile.NamedTemporaryFile(
        "w", dir=create_private_directory(path.parent), delete=False
    ) as temporary_file:
        temporary_file.write(text)
    Path(temporary_file.name).replace(path)


def load_or_create_secret(path: Path, byte_count: int = 48) -> str:
    """Return the secret in `path`, generating it from `byte_count` random bytes on first use.

    Concurrent callers get the same secret.
    """
    if not path.exists():
        with tempfile.NamedTemporaryFile(
            "w", dir=create_private_directory(path.parent)
        ) as temporary_file:
            temporary_file.write(secrets.token_urlsafe(byte_count))
            temporary_file.flush()
            os.fsync(temporary_file.fileno())
            with suppress(FileExistsError):
                path.hardlink_to(temporary_file.name)
    return path.read_text().strip()
