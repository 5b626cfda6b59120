"""S3 storage that uses bounded memory, fails within seconds, and suits S3-compatible stores."""

import os
from typing import Any

from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import NoCredentialsError
from storages.backends import s3

_MAX_IN_MEMORY_FILE_BYTES = 2**20  # a larger download goes to TMPDIR
_CONCURRENT_PART_COUNT = 3  # of 8 MB each
_CONNECT_TIMEOUT_SECONDS = 3
_READ_TIMEOUT_SECONDS = 10


class S3Storage(s3.S3Storage):  # type: ignore[misc]
    def get_default_settings(self) -> dict[str, Any]:
        # Many compatible stores refuse the CRC trailers that boto3 sends by default.
        checksum_modes = {
            name: os.environ.get(f"AWS_{name.upper()}", "when_required")
            for name in ("request_checksum_calculation", "response_checksum_validation")
        }
        transfer_config = TransferConfig(max_concurrency=_CONCURRENT_PART_COUNT, max_io_queue=16)
        transfer_config.max_in_memory_upload_chunks = _CONCURRENT_PART_COUNT
        return {
            **super().get_default_settings(),
            "client_config": Config(
                connect_timeout=_CONNECT_TIMEOUT_SECONDS,
                read_timeout=_READ_TIMEOUT_SECONDS,
                retries={"mode": "standard"},
                **checksum_modes,
            ),
            "max_memory_size": _MAX_IN_MEMORY_FILE_BYTES,
            "transfer_config": transfer_config,
        }

    def _create_session(self) -> Any:
        """A cached client without credentials would stay so after their provider has recovered."""
        session = super()._create_session()
        if session.get_credentials() is None:
            raise NoCredentialsError
        return session
