"""Which columns are plainly repeated identifiers."""

import hashlib
from types import SimpleNamespace

import pytest

from graftwood.datasets.stored import columns_of
from graftwood.ingest.typed import default_keep_together


def table(name, spell=str, values=100, rows=800):
    cells = (f"{spell(1000 + n * 37 % values)},{n % 7},{'ab'[n % 2]}\n" for n in range(rows))
    return f"{name},size,y\n" + "".join(cells)


def serial(number):
    return f"C{number:05}"


@pytest.mark.parametrize(
    "content",
    [
        table("customer_id", serial),
        table("customer_id"),
        table("CUSTID", values=12),
        table("Patient No."),
        table("accountNumber", rows=8000),
        table("patient", values=25),
        table("id"),
        table("farm_id"),
        table("opdrachtgever", serial),
        table("who", lambda n: hashlib.sha256(b"%d" % n).hexdigest()),
        table("contact", "user{}@example.org".format),
        table("member_id", values=790),
        table("customer_code", values=12),
        table("loan_id", values=12),
    ],
    ids=range(14),
)
def test_a_repeated_identifier_is_no_feature_and_keeps_rows_together(read, content):
    data = read(content)
    assert (data.columns[0].type, data.frame[:, 0].null_count()) == ("ignored", 0)
    assert default_keep_together(data.columns) == data.columns[0].name
    assert "To use it, set its type in `types`" in data.warnings[0]


@pytest.mark.parametrize(
    "content",
    [
        *map(table, ["zip", "postcode", "year", "age", "LOAN", "customers", "customer_age"]),
        *map(table, ["product_id", "StateID", "store_id", "number_of_claims", "paid"]),
        table("product", serial),
        table("diagnosis", serial),
        table("farm_id", values=30),
        table("household", values=12),
        table("customer_type", serial),
        table("customer", "{}.5".format),
        table("customer_id", values=800),
        *map(table, ["claim_code", "account_code", "insured", "emp"]),
        table("claim_num", values=12),
        table("session_number", values=30),
    ],
    ids=range(25),
)
def test_other_columns_are_not_taken_for_one(read, content):
    assert default_keep_together(read(content).columns) is None


@pytest.mark.parametrize(("asked", "kept"), [("categorical", None), ("ignored", "customer_id")])
def test_giving_it_a_type_makes_it_a_feature(read, asked, kept):
    data = read(table("customer_id", serial), types={"customer_id": asked})
    assert (data.columns[0].type, default_keep_together(data.columns)) == (asked, kept)


@pytest.mark.parametrize("kind", ["categorical", "numeric"])
def test_it_is_found_in_a_dataset_that_an_earlier_release_stored(read, kind):
    data = read(table("customer_id"), types={"customer_id": kind})
    stored = [each.as_dict() for each in data.columns]
    for each in stored:
        del each["repeated_id"], each["ordered"]
    for types, kept in (({}, "customer_id"), (data.reading.types, None)):
        old = SimpleNamespace(columns=stored, rows=800, reading={"format": "csv", "types": types})
        assert default_keep_together(columns_of(old)) == kept
