"""Seeded tables that are written as people write them, each with the values that it means."""

import csv
import io
import random
from datetime import date, time, timedelta
from typing import NamedTuple

ROWS = 120


class Messy(NamedTuple):
    """`written` holds each row's text, and `meant` its plain JSON values."""

    separator: str
    missing: list
    written: list
    meant: list
    classes: list

    def file(self, rows=slice(None), target=False):
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self.separator, lineterminator="\n")
        writer.writerow([*self.written[0], *(["outcome"] if target else [])])
        for row, outcome in zip(self.written[rows], self.classes[rows], strict=True):
            writer.writerow([*row.values(), *([outcome] if target else [])])
        return text.getvalue().encode()


def _number_column(rng, separator):
    mark = "," if separator == ";" else rng.choice(".,")
    pattern = rng.choice(["{}", "{}", "${}", "{}%", "{} €"])
    grouping = rng.choice(["", ",", ","])

    def cell():
        value = rng.choice([rng.randrange(1000, 3000), rng.randrange(-300, 12000) / 4])
        text = f"{value:{grouping}}"
        text = text.translate(str.maketrans(".,", ",.")) if mark == "," else text
        return pattern.format(text), value

    return cell, 1500


def _date_column(rng, _separator):
    form = rng.choice(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%y", "%Y-%m-%d"])

    def cell():
        day = date(2024, 1, 1) + timedelta(rng.randrange(366))
        return day.strftime(form), day.isoformat()

    return cell, "2024-07-01"


def _time_column(rng, _separator):
    form = rng.choice(["%H:%M", "%I:%M %p"])

    def cell():
        moment = time(rng.randrange(24), rng.randrange(60))
        return moment.strftime(form), moment.isoformat()

    return cell, "12:00"


def _text_column(rng, _separator):
    return lambda: (rng.choice(["north", "south", "NA", "west"]),) * 2, "o"


def messy_table(seed, times=False):
    rng = random.Random(seed)
    separator, missing = ",;\t"[seed % 3], rng.sample(["-999", "gone", "9999"], seed % 4)
    kinds = {
        "weight, kg": _number_column,
        "fee": _number_column,
        "opened": _date_column,
        "closed": _date_column,
        "region": _text_column,
    }
    if times:  # which release 0.1.0 could not read
        kinds["called"] = _time_column
    columns = {name: make(rng, separator) for name, make in kinds.items()}
    written, meant, classes = [], [], []
    for _ in range(ROWS):
        cells = {name: cell() for name, (cell, _) in columns.items()}
        high = sum(cells[name][1] > middle for name, (_, middle) in columns.items())
        classes.append("late" if high > 2 else "paid")
        if rng.random() < 0.3:
            cells[rng.choice(list(cells))] = rng.choice(["", "?", *missing, *missing]), None
        written.append({name: text for name, (text, _) in cells.items()})
        meant.append({name: value for name, (_, value) in cells.items()})
    return Messy(separator, missing, written, meant, classes)
