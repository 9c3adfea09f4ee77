"""What jobs find: their generations, evaluations and results."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from sqlalchemy import bindparam, func, insert, select, update

from sipts.detector.model import Sipts
from sipts.engine.records import Evaluation, Generation, SearchResult
from sipts.sequences import names
from sipts_store.database import Database
from sipts_store.errors import NotFound
from sipts_store.leases import Lease, fenced
from sipts_store.tables import evaluations, generations, job_filters, jobs, populations, results

BATCH_ROWS = 10_000
"""While rows are being prepared the transaction is idle, and PostgreSQL ends one that stays so for long."""


@dataclass(frozen=True)
class FitnessPoint:
    generation: int
    attack: str
    best: float
    mean: float


class Work:
    def __init__(self, db: Database) -> None:
        self._db = db

    def record(self, lease: Lease, generation: Generation, known: Mapping[str, Mapping[str, Evaluation]]) -> None:
        """Store a generation, unless it is there already. `known` has the evaluations so far, its own included."""
        key = {"job_id": lease.job, "generation": generation.number}
        evaluated = [
            {
                **key,
                "sequence": sequence,
                "attack": attack,
                "fitness": evaluation.fitness,
                "measures": evaluation.measures,
            }
            for sequence, by_attack in generation.evaluations.items()
            for attack, evaluation in by_attack.items()
        ]
        tried = {name for sequence in generation.evaluations for name in names(sequence)}
        summaries = []
        for attack, sequences in generation.populations.items():
            fitness = [known[sequence][attack].fitness for sequence in sequences]
            figures = {"best_fitness": max(fitness), "mean_fitness": fmean(fitness)}
            summaries.append({**key, **figures, "attack": attack, "sequences": sequences})
        with fenced(self._db, lease, evaluations=len(known)) as connection:
            row = {"job_id": lease.job, "number": generation.number, "seconds": generation.seconds}
            if connection.execute(self._db.insert_new(generations).returning(generations.c.number), row).first():
                connection.execute(insert(populations), summaries)
                for start in range(0, len(evaluated), BATCH_ROWS):
                    connection.execute(insert(evaluations), evaluated[start : start + BATCH_ROWS])
                if tried:
                    rows = [{"job_id": lease.job, "filter": name} for name in tried]
                    connection.execute(self._db.insert_new(job_filters), rows)

    def history(self, job: int) -> list[Generation]:
        """The generations so far, as they were recorded."""
        members: dict[int, dict[str, list[str]]] = defaultdict(dict)
        found: dict[int, dict[str, dict[str, Evaluation]]] = defaultdict(lambda: defaultdict(dict))
        with self._db.read() as connection:
            # Read first, so that a generation that arrives meanwhile is left out whole.
            stored = connection.execute(select(generations).filter_by(job_id=job).order_by(generations.c.number)).all()
            for row in connection.execute(select(populations).filter_by(job_id=job)):
                members[row.generation][row.attack] = row.sequences
            for row in connection.execute(select(evaluations).filter_by(job_id=job)):
                found[row.generation][row.sequence][row.attack] = Evaluation(fitness=row.fitness, measures=row.measures)
        return [
            Generation(number=number, populations=members[number], evaluations=found[number], seconds=seconds)
            for _, number, seconds in stored
        ]

    def curve(self, job: int) -> list[FitnessPoint]:
        c = populations.c
        query = select(c.generation, c.attack, c.best_fitness, c.mean_fitness).where(c.job_id == job)
        with self._db.read() as connection:
            return [FitnessPoint(*row) for row in connection.execute(query.order_by(c.generation, c.attack))]

    def finish(self, lease: Lease, result: SearchResult) -> None:
        report, c = result.report, evaluations.c
        finalists = []
        for sequence, by_attack in result.finalists.items():
            for attack, figures in by_attack.items():
                best = result.best[attack].sequence == sequence
                validation = {f"validation_{name}": getattr(figures, name) for name in ("f1", "recall", "auc")}
                test_f1 = report.attacks[attack].f1 if best else None
                finalists.append({"s": sequence, "a": attack, "best": best, "test_f1": test_f1, **validation})
        stored = {
            "job_id": lease.job,
            "threshold": result.model.threshold,
            "summary": result.model_dump(mode="json", exclude={"model"}),
            "file": result.model.to_bytes(),
        }
        with fenced(
            self._db,
            lease,
            state="done",
            stage=None,
            note=None,
            finished=self._db.now,
            mean_f1=fmean(figures.f1 for figures in report.attacks.values()),
            better_than_chance=report.better_than_chance,
        ) as connection:
            each = c.job_id == lease.job, c.sequence == bindparam("s"), c.attack == bindparam("a")
            connection.execute(update(evaluations).where(*each), finalists)
            connection.execute(insert(results), stored)

    def result(self, job: int) -> SearchResult:
        with self._db.read() as connection:
            row = connection.execute(select(results).filter_by(job_id=job)).first()
        if row is None:
            raise NotFound(f"Job {job} has no result; see `sipts jobs show {job}`.")
        return SearchResult(model=Sipts.from_bytes(row.file, f"job {job}"), **row.summary)

    def finder(self, sequence: str) -> int:
        """The latest finished job that evaluated a canonical sequence."""
        query = (
            select(func.max(jobs.c.id))
            .join(evaluations)
            .where(evaluations.c.sequence == sequence, jobs.c.state == "done")
        )
        with self._db.read() as connection:
            if (job := connection.scalar(query)) is None:
                raise NotFound(f"No finished job has tried '{sequence}'; name a job whose images to use.")
        return job
