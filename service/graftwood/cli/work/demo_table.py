"""Seeded, synthetic tables of loans and of motor policies. No row describes a real person."""

import csv
import io
import math
import random
from collections.abc import Mapping, Sequence
from datetime import date, timedelta

FILE_NAME = "synthetic-loans.csv"
ROWS = 600
TUTORIAL_ROWS = 6000
POLICIES = 8000
SEED = 14  # gives a small tree that has a graft
EXAMPLE = {
    "income": 38000,
    "amount": 14000,
    "credit_score": 610,
    "employment": "temporary",
    "housing": "rent",
    "purpose": "car",
}

Loan = dict[str, int | str | None]

_REGIONS = ("north", "east", "south", "west")
_EMPLOYMENT = {"permanent": 58, "self-employed": 17, "temporary": 15, "retired": 10}
_HOUSING = {"rent": 42, "mortgage": 40, "own": 18}
_PURPOSE = {"car": 34, "home repair": 26, "refinancing": 28, "education": 12}
_GAPS = {"income": 0.04, "credit_score": 0.03, "employment": 0.03}


def demo_csv(seed: int = SEED) -> bytes:
    chance = random.Random(seed)
    return _as_csv([_loan(chance) for _ in range(ROWS)])


def tutorial_csv() -> bytes:
    """A year of loans in order, each with an id, a date and a region that bear on nothing."""
    chance, loans = random.Random(SEED), []
    for row in range(TUTORIAL_ROWS):
        applied = date(2025, 1, 1) + timedelta(days=365 * row // TUTORIAL_ROWS)
        facts: Loan = {"loan": f"L{row + 1:05}", "applied": applied.isoformat()}
        loans.append(facts | {"region": chance.choice(_REGIONS)} | _loan(chance))
    return _as_csv(loans)


def claims_csv() -> bytes:
    chance = random.Random(SEED)
    return _as_csv([_policy(chance) for _ in range(POLICIES)])


def _as_csv(rows: Sequence[Mapping[str, object]]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def _policy(chance: random.Random) -> dict[str, object]:
    age, power = chance.randint(18, 80), 5 * round(chance.lognormvariate(4.4, 0.35) / 5)
    area = chance.choice(("city", "suburb", "country"))
    years = min(1.0, round(chance.uniform(0.1, 2), 2))
    rate = 0.08 * (3 if age < 26 else 1) * (2 if area == "city" else 1) * (2 if power > 110 else 1)
    claims, elapsed = 0, chance.expovariate(rate)
    while elapsed < years:
        claims, elapsed = claims + 1, elapsed + chance.expovariate(rate)
    return {"age": age, "power": power, "area": area, "years": years, "claims": claims}


def _loan(chance: random.Random) -> Loan:
    def pick(shares: dict[str, int]) -> str:
        return chance.choices(list(shares), list(shares.values()))[0]

    employment, housing, purpose = pick(_EMPLOYMENT), pick(_HOUSING), pick(_PURPOSE)
    usual_income = 34_000 if employment in ("temporary", "retired") else 52_000
    income = 500 * round(usual_income * chance.lognormvariate(0, 0.3) / 500)
    amount = 500 * round(11_000 * chance.lognormvariate(0, 0.5) / 500)
    score = min(850, round(chance.gauss(680, 65)))

    log_odds = -4.0
    log_odds += 4.0 * (score < 620) + 1.5 * (score < 680)
    log_odds += 3.0 * (amount > 0.4 * income)
    log_odds += 2.5 * (employment == "temporary")
    log_odds -= 2.5 * (housing == "own")
    defaulted = chance.random() < 1 / (1 + math.exp(-log_odds))

    loan: Loan = {
        "income": income,
        "amount": amount,
        "credit_score": score,
        "employment": employment,
        "housing": housing,
        "purpose": purpose,
        "outcome": "defaulted" if defaulted else "repaid",
    }
    return loan | {name: None for name, share in _GAPS.items() if chance.random() < share}
