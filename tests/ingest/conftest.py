import pytest

from graftwood.errors import GraftwoodError
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.read import read_upload
from graftwood.schemas import load


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", names=None, limits=None, **options):
        path, names_path = tmp_path / "upload", names and tmp_path / "names"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if names:
            names_path.write_bytes(names.encode())
        return read_upload(path, name, names_path, load(ReadOptions, options), limits)

    return read


@pytest.fixture
def refusal(read):
    def refusal(*args, **options):
        with pytest.raises(GraftwoodError) as caught:
            read(*args, **options)
        return f"{caught.value.code}: {caught.value.detail}"

    return refusal
