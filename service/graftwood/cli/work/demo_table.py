"""A seeded, synthetic table of loans. No row describes a real person."""

import csv
import io
import math
import random

FILE_NAME = "synthetic-loans.csv"
ROWS = 600
SEED = 14  # gives a small tree that has a graft
EXAMPLE = {
    "income": 38000,
    "amount": 14000,
    "credit_score": 610,
    "employment": "temporary",
    "housing": "rent",
    "purpose": "car",
}

_EMPLOYMENT = {"permanent": 58, "self-employed": 17, "temporary": 15, "retired": 10}
_HOUSING = {"rent": 42, "mortgage": 40, "own": 18}
_PURPOSE = {"car": 34, "home repair": 26, "refinancing": 28, "education": 12}
_GAPS = {"income": 0.04, "credit_score": 0.03, "employment": 0.03}


def demo_csv(seed: int = SEED) -> bytes:
    chance = random.Random(seed)
    loans = [_loan(chance) for _ in range(ROWS)]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(loans[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(loans)
    return text.getvalue().encode()


def _loan(chance: random.Random) -> dict[str, int | str | None]:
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

    loan: dict[str, int | str | None] = {
        "income": income,
        "amount": amount,
        "credit_score": score,
        "employment": employment,
        "housing": housing,
        "purpose": purpose,
        "outcome": "defaulted" if defaulted else "repaid",
    }
    return loan | {name: None for name, share in _GAPS.items() if chance.random() < share}
