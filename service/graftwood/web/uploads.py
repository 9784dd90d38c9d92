"""A request whose uploaded files land on disk under a name, so that none is copied to be read."""

from tempfile import NamedTemporaryFile
from typing import IO, Any

from flask import Request
from werkzeug.datastructures import MultiDict
from werkzeug.formparser import FormDataParser, MultiPartParser

CHUNK_BYTES = 2**18
"""Werkzeug's own 64 KiB takes over twice as long on a large file."""


class FormParser(FormDataParser):
    """Reads a multipart body in large chunks, into named files."""

    def parse(
        self,
        stream: IO[bytes],
        mimetype: str,
        content_length: int | None,
        options: dict[str, str] | None = None,
    ) -> Any:
        boundary = (options or {}).get("boundary")
        if mimetype != "multipart/form-data" or not boundary:
            return super().parse(stream, mimetype, content_length, options)
        parser = MultiPartParser(
            _named_file,
            max_form_memory_size=self.max_form_memory_size,
            max_form_parts=self.max_form_parts,
            buffer_size=CHUNK_BYTES,
        )
        try:
            return stream, *parser.parse(stream, boundary.encode("ascii"), content_length)
        except ValueError:  # as in Werkzeug, a malformed form is an empty one
            return stream, MultiDict(), MultiDict()


class UploadRequest(Request):
    form_data_parser_class = FormParser


def _named_file(*_: Any, **__: Any) -> IO[bytes]:
    # Flask closes it, and so deletes it, when the request ends.
    return NamedTemporaryFile(prefix="graftwood-upload-", buffering=2**20)
