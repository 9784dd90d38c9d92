"""The zip archive that holds an xlsx or ods workbook."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from graftwood.errors import GraftwoodError
from graftwood.ingest.formats.workbook.sheet import damaged
from graftwood.ingest.limits import Limits

_DAMAGE = (BadZipFile, EOFError, LookupError, OSError, RuntimeError, SyntaxError, ValueError)


@contextmanager
def open_archive(path: Path, form: str, limits: Limits) -> Iterator[ZipFile]:
    """Refuses damage, including any that is met while the archive is open."""
    try:
        with ZipFile(path) as archive:
            limits.check("unpacked_bytes", sum(part.file_size for part in archive.infolist()))
            # This also shows that no part is larger than it says.
            if archive.testzip():
                raise BadZipFile
            yield archive
    except GraftwoodError:
        raise
    except (*_DAMAGE, zlib.error):
        raise damaged(form) from None
