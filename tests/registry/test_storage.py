import hashlib
from functools import partial

import pytest

from graftwood.errors import ConflictError, InputError, UnavailableError
from graftwood.registry.files.storage import Storage
from tests.registry.helpers import race

CONTENT = b"a,b\n1,2\n"


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").write_bytes(CONTENT)
    return tmp_path / "source"


@pytest.mark.parametrize("scheme", ["", "file://", "memory://"])
def test_a_file_is_named_by_its_content(tmp_path, source, scheme):
    storage = Storage(f"{scheme}{tmp_path}/files")
    digest = storage.put(source)
    assert digest == hashlib.sha256(CONTENT).hexdigest()
    with storage.open(digest) as file:
        assert file.read() == CONTENT
    with pytest.raises(ConflictError, match="not in storage"):
        storage.open("0" * 64)


def test_racing_copies_leave_one_whole_file(tmp_path, source):
    race(*[partial(Storage(str(tmp_path / "files")).put, source)] * 6)
    assert [path.read_bytes() for path in tmp_path.glob("files/*/*")] == [CONTENT]


def test_storage_that_cannot_be_used_says_why(source):
    with pytest.raises(UnavailableError, match="Not a directory"):
        Storage(str(source / "files")).put(source)
    with pytest.raises(InputError, match="GRAFTWOOD_STORAGE_URL"):
        Storage("nonsense://files")
