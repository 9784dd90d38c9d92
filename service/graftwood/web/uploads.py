"""A request whose uploaded files land on disk under a name, so that none is copied to be read."""

from tempfile import NamedTemporaryFile
from typing import IO, Any

from flask import Request
from werkzeug.formparser import FormDataParser, MultiPartParser

CHUNK_BYTES = 2**18
"""Werkzeug's own 64 KiB takes over twice as long on a large file."""


class FormParser(FormDataParser):
    def _parse_multipart(
        self, stream: IO[bytes], mimetype: str, content_length: int | None, options: dict[str, str]
    ) -> Any:
        parser = MultiPartParser(
            self.stream_factory,
            max_form_memory_size=self.max_form_memory_size,
            max_form_parts=self.max_form_parts,
            buffer_size=CHUNK_BYTES,
        )
        if not (boundary := options.get("boundary", "").encode("ascii")):
            raise ValueError("Missing boundary")
        return stream, *parser.parse(stream, boundary, content_length)


class UploadRequest(Request):
    form_data_parser_class = FormParser

    def _get_file_stream(self, *_: Any, **__: Any) -> IO[bytes]:
        # Flask closes it, and so deletes it, when the request ends.
        return NamedTemporaryFile(prefix="graftwood-upload-", buffering=2**20)
