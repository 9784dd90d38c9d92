"""A model with a log, made without a server."""

import time

from graftwood.jobs.runner import run_job
from graftwood.jobs.submit import submit
from graftwood.log.spool.entries import RowWriter
from graftwood.log.store import entries, logs, outcomes
from graftwood.registry import versions
from graftwood.serving.answerer import Answerer
from tests.jobs.helpers import look, upload

DAY = 86_400
START = (time.time() // DAY - 20) * DAY


class Logged:
    def __init__(self, backend, model="loans"):
        self.backend, self.model = backend, model

    def attempt(self, kind, **body):
        job = submit(self.backend, kind, self.model, body)
        run_job(self.backend, job.id)
        return look(self.backend, job)

    def run(self, kind, **body):
        job = self.attempt(kind, **body)
        assert job.state == "succeeded", job.error
        return job.result

    def train(self, text, **options):
        return self.run("train", dataset=upload(self.backend, text).id, **options)["version"]

    def tree(self, number):
        with self.backend.database.transaction() as session:
            return versions.read_tree(session, versions.get_version(session, self.model, number).id)

    def answer(self, number, rows, day=0, missing=None):
        """Log a version's answers to rows that have a `customer`, and return their classes."""
        tree = self.tree(number)
        results = Answerer(tree).answer_batch(rows, missing=missing)
        batch, found, writer = results.batch, results.predictions, RowWriter(tree.features)
        new = [
            entries.NewEntry(
                row.get("customer"),
                START + day * DAY + at,
                number,
                "request",
                writer.write(batch.cells[:, at].tolist(), batch.value, at),
                int(found.labels[at]),
                found.values[at].tolist(),
                None if found.nodes[at] < 0 else int(found.nodes[at]),
                missing,
            )
            for at, row in enumerate(rows)
        ]
        with self.backend.database.transaction() as session:
            logs.turn_on(session, self.model, "customer", 90)
            entries.add_entries(session, self.model, new)
        return tree.target.answers(found.labels, found.values).tolist()

    def outcomes(self, by_id):
        with self.backend.database.transaction() as session:
            outcomes.add_outcomes(session, self.model, by_id.items())


def as_csv(rows, *columns):
    lines = [columns, *([row.get(name) for name in columns] for row in rows)]
    return "".join(",".join("" if c is None else f'"{c}"' for c in line) + "\n" for line in lines)
