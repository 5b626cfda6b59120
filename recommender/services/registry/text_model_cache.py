"""Downloads the text model that the settings name, into this node's cache. It imports no NumPy."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from django.conf import settings

from recommender.conf import get_settings
from recommender.core.alternatives.options import ClusterOptions
from recommender.core.text.stemming import ENGLISH
from recommender.options import TextModelOptions

ENGLISH_MODEL = "minishlab/potion-base-32M"
MULTILINGUAL_MODEL = "minishlab/potion-multilingual-128M"
_CONVERTER_MODULE = "recommender.core.training.pretrained_encoder"
_CONVERSION_VERSION = 2  # raise it when the converter's output changes
_DIGEST_LENGTH = 16
_MAX_ERROR_LENGTH = 300


def get_text_model_name() -> str | None:
    """Return the configured model's name or directory, or None if it is off."""
    name = get_settings(TextModelOptions).text_model
    if name == "auto":
        is_english = get_settings(ClusterOptions).title_language == ENGLISH
        return ENGLISH_MODEL if is_english else MULTILINGUAL_MODEL
    return None if name == "off" else name


def cache_text_model(report: Callable[[str], object]) -> None:
    """Fetch the configured model unless it is cached, and `report` how text will be matched."""
    name = get_text_model_name()
    if name is not None and not get_cache_directory(name).exists():
        report(f"Fetching the text model {name}")
        if error := _fill_cache(name):
            report(f"The text model {name} could not be fetched: {error}")
            name = None
    report(describe_text_model(name))


def describe_text_model(name_in_use: str | None) -> str:
    """Return one sentence for the operator on how text is matched."""
    if name_in_use is not None:
        return f"Text is matched by words and by meaning, with {name_in_use}."
    if (name := get_text_model_name()) is None:
        return "Text is matched by words only: AUCTION_RECS_TEXT_MODEL is off."
    return f"Text is matched by words only: the text model {name} is not loaded."


def get_cache_directory(name: str) -> Path:
    """A local model's key includes its files' sizes and times, so that a change is noticed."""
    file_stats = []
    if Path(name).is_absolute():
        with suppress(OSError):
            file_stats = [
                (path.name, path.stat().st_size, path.stat().st_mtime_ns)
                for path in sorted(Path(name).iterdir())
            ]
    digest = sha256(repr((_CONVERSION_VERSION, name, file_stats)).encode()).hexdigest()
    return Path(settings.CACHE_DIR, "text-models", digest[:_DIGEST_LENGTH])


def _fill_cache(name: str) -> str:
    """Download and convert the model `name`. Return the cause of a failure, or ""."""
    if Path(name).is_absolute() and not Path(name).is_dir():
        return "there is no such directory"
    timeout = get_settings(TextModelOptions).text_model_timeout_seconds
    directory = get_cache_directory(name)
    # No single request needs a longer timeout than the whole download has.
    environment = os.environ | {"HF_HUB_ETAG_TIMEOUT": str(timeout)}
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=directory.parent) as temporary_directory:
            output_directory = Path(temporary_directory, "new")
            subprocess.run(
                [sys.executable, "-P", "-m", _CONVERTER_MODULE, name, output_directory],
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=timeout,
                check=True,
            )
            if not directory.exists():  # another process may have finished first
                output_directory.rename(directory)
    except subprocess.TimeoutExpired:
        return f"it took over {timeout} s (AUCTION_RECS_TEXT_MODEL_TIMEOUT_SECONDS)"
    except subprocess.CalledProcessError as error:
        last_line = str(error.stderr).strip().rpartition("\n")[2]
        return last_line[:_MAX_ERROR_LENGTH] or f"exit code {error.returncode}"
    except OSError as error:
        return str(error)
    return ""
