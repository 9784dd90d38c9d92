"""How two readings of one upload differ, in words."""

from graftwood.ingest.options import ReadOptions
from graftwood.registry.datasets import reading_of
from graftwood.registry.records import Dataset

LABELS = {
    "format": "format",
    "encoding": "encoding",
    "separator": "separator",
    "decimal": "decimal mark",
    "header": "header",
    "sheet": "sheet",
    "date_order": "date order",
    "unreadable": "unreadable cells",
}


def changes_between(old: Dataset, new: Dataset, asked: ReadOptions) -> list[str]:
    """A phrase for each change. A guess that was filled in, and not `asked` for, is none."""
    before, after = (ReadOptions(**reading_of(each)) for each in (old, new))
    changes = [
        f"{label}: {_worded(getattr(after, option))}"
        for option, label in LABELS.items()
        if getattr(before, option) not in (getattr(after, option), getattr(asked, option))
    ]
    if after.keep_spellings != before.keep_spellings:
        changes.append("spellings kept apart" if after.keep_spellings else "spellings merged")
    changes += [f"“{each}” is missing" for each in after.tokens if each not in before.tokens]
    changes += [
        f"“{each}” is no longer missing" for each in before.tokens if each not in after.tokens
    ]
    types = {column["name"]: column["type"] for column in old.columns}
    return changes + [
        f"{column['name']} is {column['type']}"
        for column in new.columns
        if types.get(column["name"], column["type"]) != column["type"]
    ]


def _worded(given: str | int | None) -> str:
    marks = {",": "comma", ".": "point", ";": "semicolon", "\t": "tab", "|": "bar", " ": "spaces"}
    return "automatic" if given is None else marks.get(str(given), str(given))
