"""Named blobs under a root, which is a local folder or a place in a bucket."""

from .blobs import BUCKET_PREFIX, Storage, StorageError
from .paths import open_storage, read_existing_file, read_file, write_file

__all__ = [
    "BUCKET_PREFIX",
    "Storage",
    "StorageError",
    "open_storage",
    "read_existing_file",
    "read_file",
    "write_file",
]
