"""Recognising identifiers, which a tree could only memorise.

One that repeats, as a customer's number does among their orders, also says which rows belong
together. Those must not be divided between training and testing.
"""

import re
from collections.abc import Sequence

import polars as pl

# Identifiers that are mostly distinct.

FEWEST_ROWS = 10
"""In fewer rows, any column may be all distinct."""
_NEARLY_ALL, _MOST = 0.9, 0.75
_BY_NAME = "by its name and its distinct values it is an identifier, so it is ignored"
_MANY_VALUES, _FEWEST_ROWS_A_VALUE = 20, 2
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#")
_LAST_WORDS = frozenset(("id", "index", "row", "number", "num", "no", "nr", "key", "code", "#"))
_ONE_WORD_ID = re.compile(
    r"(?:account|acct|case|client|cust|customer|emp|employee|loan|member|order|patient|record|row"
    r"|student|user)(?:id|no|num|number)"
)
"""An identifier's name in one word, as CUSTID. The ending alone would match `unpaid` too."""
_ROW_LABELS = re.compile(r"(?i)|row[ ._]?names?|unnamed: 0|\.\.\.1|_n_|obs")
"""What R, pandas and SAS call the labels of their rows, if they call them anything."""
SAMPLE_ROWS = 100


def text_identifier(distinct: int, known: int, name: str) -> str | None:
    """Why a column of text is left out, if it is."""
    if known >= FEWEST_ROWS and distinct >= _NEARLY_ALL * known:
        return "nearly every value differs, so it is ignored as an identifier"
    if _is_named_identifier(distinct, known, name):
        return _BY_NAME
    if distinct >= _MANY_VALUES and known < _FEWEST_ROWS_A_VALUE * distinct:
        return (
            f"it has {distinct:,} values in {known:,} rows, too rare for a tree to do more than "
            "memorise them, so it is ignored"
        )
    return None


def number_identifier(numbers: pl.Series, name: str) -> str | None:
    """Why a column of numbers is left out, if it is."""
    if numbers.count() < FEWEST_ROWS:
        return None
    known = numbers.drop_nulls()
    if not (_is_whole(known.head(SAMPLE_ROWS)) and _is_whole(known)):
        return None
    if len(known) >= _NEARLY_ALL * len(numbers) and _counts_rows(known):
        return "it numbers the rows, so it is ignored as an identifier"
    if _share_needed(name) and _is_named_identifier(known.n_unique(), len(known), name):
        return _BY_NAME
    return None


def _is_named_identifier(distinct: int, known: int, name: str) -> bool:
    share = _share_needed(name)
    return share is not None and known >= FEWEST_ROWS and distinct > share * known


def _share_needed(name: str) -> float | None:
    """The share of distinct values above which a column of this name is an identifier.

    It is lower for an "id", which may repeat as a customer does, and higher for a "code" or a
    "number", which may be a category or a count. None if the name suggests no identifier.
    """
    words = [word.lower() for word in _WORD.findall(name)] or [""]
    if "id" in (words[0], words[-1]) or _ONE_WORD_ID.fullmatch("".join(words[-2:])):
        return 1 / _FEWEST_ROWS_A_VALUE
    is_likely = words[-1] in _LAST_WORDS or _ONE_WORD_ID.fullmatch(words[-1])
    return _NEARLY_ALL if is_likely or _ROW_LABELS.fullmatch(name) else None


def _is_whole(numbers: pl.Series) -> bool:
    return (numbers == numbers.floor()).all()


def _counts_rows(numbers: pl.Series) -> bool:
    """Whether the numbers count up from 0 or 1, but for a few rows that were taken out."""
    is_dense = numbers[0] in (0, 1) and len(numbers) >= _MOST * numbers[-1]
    return is_dense and (numbers.diff().drop_nulls() > 0).all()


# Identifiers that repeat.

_PEOPLE = (
    "applicant|borrower|buyer|cardholder|claimant|client|cliente|consumer|cust|customer|debtor|donor"
    "|driver|emp|employee|guest|household|hh|individual|insured|kunde|kunden|member|participant"
    "|passenger|patient|person|player|policyholder|pupil|respondent|student|subj|subject|subscriber"
    "|user|visitor"
)
_THINGS = "account|acct|card|case|claim|contract|device|loan|policy|session"
_ID = "id|uid|uuid|guid|identifier"
_NUMBER = f"{_ID}|no|nr|nbr|num|number|nummer|key|ref|reference|hash|#"
# These are matched against a name's words, in lower case and with one space between them.
_NAMES_AN_OWNER = re.compile(
    rf"(?:.* )?(?:(?:{_PEOPLE}) ?(?:{_NUMBER}|code)|(?:{_THINGS}) ?(?:{_ID}))"
    rf"|(?:{_ID}) ?(?:{_PEOPLE}|{_THINGS})|{_ID}|ssn|mrn|iban"
)
# With few values, a `claim_number` is a count. A `claim_code` is a category, however many it has.
_NUMBERS_A_THING = re.compile(rf"(?:.* )?(?:{_THINGS}) ?(?:{_NUMBER})")
# Alone, these three are more often amounts.
_NAMES_A_PERSON = re.compile(rf"(?!(?:insured|emp|hh)$)(?:{_PEOPLE})(?: ?name)?")
_NAMES_AN_ID = re.compile(rf".* (?:{_ID})|(?:{_ID}) .*")
_NAMES_A_CATEGORY = re.compile(
    r"(?:^| )(?:age|area|article|branch|brand|campaign|category|channel|city|class|country|county"
    r"|date|day|department|dept|diag\w*|district|drug|grade|icd|industry|item|job|level|location"
    r"|make|model|month|occupation|plan|plz|post\w*|procedure|prod\w*|province|reason|region|sector"
    r"|segment|shop|sku|source|state|status|store|type|week|year|zip\w*|zone)s?(?: |$)"
)
_SERIAL = re.compile(r"([^\W\d_]{1,8}[-_ ]?)[0-9]{3,}")  # such as C0076
_OPAQUE = re.compile(r"(?i)(?=.*[a-f])[0-9a-f-]{16,}|[^@\s]+@[^@\s]+\.\w+")  # a hash or an address
_FEWEST_OWNERS, _FEWEST_UNNAMED, _MOST_ROWS_EACH = 10, 50, 20


def may_be_id(name: str, sample: Sequence[str]) -> bool:
    """Whether it is worth counting a column's values for `is_repeated_id`."""
    return is_repeated_id(name, sample, _FEWEST_UNNAMED, _FEWEST_UNNAMED + 1)


def is_repeated_id(name: str, sample: Sequence[str], distinct: int, known: int) -> bool:
    """Whether a column plainly says whose each row is. `sample` has some of its distinct values.

    A name such as `customer_id` is enough. A weaker sign, such as another name with `id` or values
    such as C0076, needs many values with few rows each, and no sign of a product or a place.
    """
    if not _FEWEST_OWNERS <= distinct < known or any(
        re.fullmatch(r"-?\d*[.,]\d+", each) for each in sample
    ):
        return False
    words = " ".join(_WORD.findall(name)).lower()
    if _NAMES_AN_OWNER.fullmatch(words):
        return True
    if _NUMBERS_A_THING.fullmatch(words) and distinct >= _FEWEST_UNNAMED:
        return True
    # A `household` may be its size, and a `subject` one at school.
    has_figures = any(character.isdigit() for each in sample for character in each)
    if _NAMES_A_PERSON.fullmatch(words) and distinct >= (
        _MANY_VALUES if has_figures else _FEWEST_UNNAMED
    ):
        return True
    are_rare = distinct >= _FEWEST_UNNAMED and known <= _MOST_ROWS_EACH * distinct
    if not are_rare or _NAMES_A_CATEGORY.search(words):
        return False
    return bool(_NAMES_AN_ID.fullmatch(words)) or _look_like_ids(sample)


def _look_like_ids(sample: Sequence[str]) -> bool:
    starts = {found and found[1] for found in map(_SERIAL.fullmatch, sample)}
    are_serial = len(starts) == 1 and None not in starts
    return are_serial or (bool(sample) and all(map(_OPAQUE.fullmatch, sample)))
