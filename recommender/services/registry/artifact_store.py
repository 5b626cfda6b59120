"""Keeps artifacts in STORAGES["artifacts"], and detects damage by their checksum.

Local files are mapped in place. Any other store is copied once to a cache in this node's home.
ArtifactError means that an artifact is missing or damaged, and StoreUnavailableError anything else.
"""

import errno
import fcntl
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import file_digest
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import TypedDict
from uuid import uuid4
from zipfile import ZipFile

from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage, storages
from xxhash import xxh3_64

from recommender.core.model.artifacts import (
    FORMAT_VERSION,
    ArtifactError,
    load_artifact,
    save_artifact,
)
from recommender.services.registry.store_errors import (
    ABSENCE_ERRORS,
    StoreUnavailableError,
    convert_store_errors,
)

# A release prunes by kind, so it never deletes a model or an index of a later format.
MODEL_KIND = f"v{FORMAT_VERSION}-model"
INDEX_KIND = f"v{FORMAT_VERSION}-index"
STAGE_KIND = f"{MODEL_KIND}-stage"  # pruned like a model
_PART_BYTES = 64 * 2**20  # a store may hold a whole object in memory while it is read
_MAX_CACHED_COUNT = 3  # an index, the one before it, and a model


class ArtifactRef(TypedDict):
    name: str
    size: int  # bytes
    checksum: str


def store_artifact(value: object, kind: str) -> ArtifactRef:
    """Save the dataclass `value` in the store, under a name that begins with `kind`."""
    return store_directory(partial(save_artifact, value), kind)


def store_directory(write_files: Callable[[Path], None], kind: str) -> ArtifactRef:
    """Store the directory that `write_files` creates. Nothing is left behind if that fails."""
    name = f"{kind}-{uuid4().hex}"
    try:
        if directory := _get_local_directory(name):
            directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_files(directory)
            _sync_directory(directory)
            return _compute_ref(directory)
        with _lock_cache() as cache:
            write_files(cache / name)
            _upload_directory(cache / name)
            return _compute_ref(cache / name)
    except BaseException:
        shutil.rmtree(_get_cache_directory() / name, ignore_errors=True)
        with suppress(Exception):  # the store itself may be what failed; pruning tries again
            delete_artifact(name)
        raise


def fetch_artifact[Artifact](artifact_type: type[Artifact], ref: ArtifactRef) -> Artifact:
    """Load an `artifact_type`. Raise ArtifactError unless it matches `ref` byte for byte."""
    with open_directory(ref) as directory:
        try:
            return load_artifact(artifact_type, directory)
        except ArtifactError as error:
            if (cause := error.__cause__) and _is_local_failure(cause):
                raise StoreUnavailableError.from_cause(cause) from cause
            raise


def verify_stored_copy(ref: ArtifactRef) -> None:
    """Raise ArtifactError unless the store itself holds `ref`, whatever this node has cached."""
    if directory := _get_local_directory(ref["name"]):
        _verify_directory(directory, ref)
        return
    with TemporaryDirectory() as parent:
        _download_directory(directory := Path(parent) / ref["name"])
        _verify_directory(directory, ref)


def is_store_available() -> bool:
    try:
        _list_stored_names()
    except StoreUnavailableError:
        return False
    return True


@contextmanager
def open_directory(ref: ArtifactRef) -> Iterator[Path]:
    """Yield a verified local directory of `ref`. It may hold the cache's lock: store nothing."""
    if directory := _get_local_directory(ref["name"]):
        _verify_directory(directory, ref)
        yield directory
        return
    with _lock_cache() as cache:
        directory = cache / ref["name"]
        try:
            _verify_directory(directory, ref)
        except ArtifactError, StoreUnavailableError:
            _download_directory(directory)
            _verify_directory(directory, ref)
        directory.touch()
        yield directory


def delete_unreferenced(
    names: Collection[str], prefixes: tuple[str, ...] = (MODEL_KIND, INDEX_KIND)
) -> int:
    """Delete the artifacts with one of `prefixes` that are not in `names`, and return their count.

    A process that has one mapped is not disturbed.
    """
    unreferenced = [
        name for name in _list_stored_names() if name.startswith(prefixes) and name not in names
    ]
    for name in unreferenced:
        delete_artifact(name)
    return len(unreferenced)


@convert_store_errors()
def delete_artifact(name: str) -> None:
    if directory := _get_local_directory(name):
        shutil.rmtree(directory, ignore_errors=True)
        return
    storage = storages["artifacts"]
    for file_name in storage.listdir(name)[1]:
        storage.delete(f"{name}/{file_name}")
    storage.delete(name)


def has_cache() -> bool:
    return _get_cache_directory().is_dir()


def evict_cached(*, keep: Collection[str]) -> None:
    """Delete this node's copies of models and indexes, except those named in `keep`.

    It does nothing while another process holds the cache's lock, so that it never blocks.
    """
    if has_cache():
        with suppress(BlockingIOError), _lock_cache(blocking=False) as cache:
            for path in cache.iterdir():
                if {"model", "index"} & set(path.name.split("-")) and path.name not in keep:
                    shutil.rmtree(path, ignore_errors=True)


def _list_stored_names() -> list[str]:
    try:
        with convert_store_errors():
            return storages["artifacts"].listdir("")[0]
    except FileNotFoundError:
        return []


def _get_local_directory(name: str) -> Path | None:
    storage = storages["artifacts"]
    return Path(storage.path(name)) if isinstance(storage, FileSystemStorage) else None


def _get_cache_directory() -> Path:
    return Path(settings.HOME_DIR) / "artifact-cache"


@contextmanager
def _lock_cache(*, blocking: bool = True) -> Iterator[Path]:
    """One process at a time, so that a node downloads once and its processes share the pages."""
    cache = _get_cache_directory()
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    with cache.with_suffix(".lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if blocking else fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            yield cache
        finally:
            for unused in sorted(cache.iterdir(), key=os.path.getmtime)[:-_MAX_CACHED_COUNT]:
                shutil.rmtree(unused, ignore_errors=True)


@convert_store_errors()
def _upload_directory(directory: Path) -> None:
    """Upload one archive, since a request for each of a hundred files would take seconds."""
    with TemporaryFile(dir=directory.parent) as archive_file:
        with ZipFile(archive_file, "w") as archive:
            for path in directory.iterdir():
                archive.write(path, path.name)
        archive_file.seek(0)
        for index, part in enumerate(iter(partial(archive_file.read, _PART_BYTES), b"")):
            storages["artifacts"].save(f"{directory.name}/zip.{index:05}", ContentFile(part))


def _download_directory(directory: Path) -> None:
    storage = storages["artifacts"]
    shutil.rmtree(directory, ignore_errors=True)  # never overwritten: it may be mapped
    try:
        with TemporaryFile(dir=directory.parent) as archive_file:
            with convert_store_errors():
                for name in sorted(storage.listdir(directory.name)[1]):
                    with storage.open(f"{directory.name}/{name}") as part:
                        shutil.copyfileobj(part, archive_file)
            archive_file.seek(0)
            with ZipFile(archive_file) as archive:
                archive.extractall(directory)
    except Exception as error:
        shutil.rmtree(directory, ignore_errors=True)
        if isinstance(error, StoreUnavailableError):
            raise
        if _is_local_failure(error):
            raise StoreUnavailableError.from_cause(error) from error
        raise ArtifactError(f"{directory.name} is missing or damaged: {error}") from error


def _is_local_failure(error: BaseException) -> bool:
    """Return whether `error` is of the kind of a full disk, an I/O error or a denied permission.

    A damaged archive gives EINVAL, from a seek to a negative offset.
    """
    if isinstance(error, OSError):
        return not isinstance(error, ABSENCE_ERRORS) and error.errno != errno.EINVAL
    return isinstance(error, MemoryError)


def _sync_directory(directory: Path) -> None:
    """The row that names these files will survive a power failure, so they must too."""
    for path in (*directory.iterdir(), directory, directory.parent):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _compute_ref(directory: Path) -> ArtifactRef:
    checksum = xxh3_64()
    size = 0
    for path in sorted(directory.iterdir()):
        checksum.update(path.name.encode())
        with path.open("rb") as content:
            file_digest(content, lambda: checksum)
            size += content.tell()
    return ArtifactRef(name=directory.name, size=size, checksum=checksum.hexdigest())


def _verify_directory(directory: Path, expected: ArtifactRef) -> None:
    try:
        with convert_store_errors():
            actual = _compute_ref(directory)
    except ABSENCE_ERRORS as error:
        raise ArtifactError(f"{directory.name} is missing: {error.strerror}") from error
    if actual != expected:
        raise ArtifactError(f"{directory.name} is damaged: its checksum has changed")
