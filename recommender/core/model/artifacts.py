"""Saves nested dataclasses as .npy arrays and a JSON manifest. Loading one runs no code.

Field names are the format: raise FORMAT_VERSION when one is renamed or removed. A new field with a
default needs no new version.
"""

import json
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from types import NoneType, SimpleNamespace
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from recommender.core.structures.growable_array import GrowableArray

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
ROOT_NAME = "a"  # begins the file name of every array, which is its path in the manifest

_get_field_types = cache(get_type_hints)


class ArtifactError(Exception):
    """An artifact is missing, damaged, or of another format."""


def save_artifact(value: object, directory: Path) -> None:
    """Write the dataclass `value` to `directory`, which is incomplete until it has a manifest."""
    directory.mkdir(parents=True, exist_ok=True)
    write_manifest(_encode_value(value, directory, ROOT_NAME), directory)


def load_artifact[Artifact](artifact_type: type[Artifact], directory: Path) -> Artifact:
    """Read an `artifact_type` from `directory`, or raise ArtifactError.

    Arrays are mapped copy-on-write: processes share them, and the files never change.
    """
    try:
        root = read_manifest(directory, FORMAT_VERSION)
        value: Artifact = _decode_value(artifact_type, root, directory)
    except (OSError, ValueError, KeyError, TypeError, EOFError) as error:
        raise ArtifactError(f"{directory} is missing or damaged: {error!r}") from error
    return value


def write_manifest(root: Any, directory: Path) -> None:
    manifest = {"format_version": FORMAT_VERSION, "value": root}
    (directory / MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")


def read_manifest(directory: Path, expected_version: int) -> Any:
    """Return the root node of the manifest in `directory`, if it has `expected_version`."""
    manifest = json.loads((directory / MANIFEST).read_bytes())
    if (version := manifest["format_version"]) != expected_version:
        raise ArtifactError(f"{directory} has format {version}, expected {expected_version}")
    return manifest["value"]


def _get_field_names(value_type: Any) -> list[str]:
    if is_dataclass(value_type):
        return [field.name for field in fields(value_type) if field.init]
    return list(getattr(value_type, "_fields", ()))


def _encode_value(value: Any, directory: Path, path: str) -> Any:
    if isinstance(value, np.ndarray):
        with (directory / f"{path}.npy").open("wb") as file:
            # Given the file itself, NumPy writes in C, and its error does not say "No space left".
            np.save(SimpleNamespace(write=file.write), value, allow_pickle=False)
        return {"array": f"{path}.npy"}
    if isinstance(value, GrowableArray):
        value = value.copy_with_spare_capacity()
    if names := _get_field_names(type(value)):
        return {
            name: _encode_value(getattr(value, name), directory, f"{path}.{name}") for name in names
        }
    if isinstance(value, dict):
        return {
            key: _encode_value(item, directory, f"{path}.{index}")
            for index, (key, item) in enumerate(value.items())
        }
    if isinstance(value, list | tuple):
        return [
            _encode_value(item, directory, f"{path}.{index}") for index, item in enumerate(value)
        ]
    return value.item() if isinstance(value, np.generic) else value


def _decode_value(hint: Any, node: Any, directory: Path) -> Any:
    if not isinstance(node, dict | list):
        return node
    value_type = get_origin(hint) or hint
    type_arguments = get_args(hint)
    if value_type is Union:
        member = next(argument for argument in type_arguments if argument is not NoneType)
        return _decode_value(member, node, directory)
    if isinstance(node, list):
        return value_type(_decode_value(type_arguments[0], item, directory) for item in node)
    if value_type is dict:
        return {
            key: _decode_value(type_arguments[1], item, directory) for key, item in node.items()
        }
    if not _get_field_names(value_type):
        return np.asarray(np.load(directory / Path(node["array"]).name, mmap_mode="c"))
    bindings = dict(zip(getattr(value_type, "__parameters__", ()), type_arguments, strict=False))
    hints = {name: bindings.get(hint, hint) for name, hint in _get_field_types(value_type).items()}
    return value_type(
        **{name: _decode_value(hints[name], item, directory) for name, item in node.items()}
    )
