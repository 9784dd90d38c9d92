"""A request whose uploaded files land on disk under a name, so that none is copied to be read."""

from tempfile import NamedTemporaryFile
from typing import IO, Any

from flask import Request


class UploadRequest(Request):
    def _get_file_stream(self, *_: Any, **__: Any) -> IO[bytes]:
        # Flask closes it, and so deletes it, when the request ends.
        return NamedTemporaryFile(prefix="graftwood-upload-", buffering=2**20)
