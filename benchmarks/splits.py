"""What a user's own report says, with default tolerance, averaged over splits of the whole corpus.

usage: python -m benchmarks.splits SHARED [PART...]    parts: single together
"""

import sys
from collections import Counter
from pathlib import Path
from statistics import fmean

import sipts
from benchmarks import corpus
from benchmarks.detection import FAMILIES
from benchmarks.tables import table
from sipts.detector.records import Report
from sipts.engine.job import run_job
from sipts.engine.local import thread_runner
from sipts.engine.planning import make_plan
from sipts.engine.stages import JobStages
from sipts.images.dataset import make_dataset


def _reports(shared: Path, data: str, attack: str, split: int) -> tuple[Report, Report]:
    """For the best F1 and for the default budget. The search is the same for both, so it runs once."""
    blobs: dict[str, bytes] = {}
    clean, attacked = (make_dataset(corpus.read(shared, data, name).pixels, blobs) for name in ("clean", attack))
    budgeted, best_f1 = (sipts.Settings.of(split_seed=split, seed=split, best_f1=flag) for flag in (False, True))
    plan = make_plan(clean, {attack: attacked}, best_f1, blobs)
    with thread_runner(blobs) as run:
        result, stages = run_job(JobStages(plan, best_f1, blobs, run)), JobStages(plan, budgeted, blobs, run)
        other = stages.tested(stages.assemble(stages.fit(result.finalists))).test
    assert other
    return result.report, other


def single(shared: Path) -> None:
    """One search an attack, on three splits."""
    for data in corpus.DATA:
        rows, rates = [], []
        for attack in corpus.laboratory_attacks(shared, data):
            best, budgeted = zip(*(_reports(shared, data, attack, split) for split in range(3)), strict=True)
            rates.append(fmean(report.fpr for report in budgeted))
            f1, recall = fmean(r.attacks[attack].f1 for r in best), fmean(r.mean_recall for r in budgeted)
            rows.append([attack, f"{f1:.3f}", f"{recall:.3f}", f"{rates[-1]:.2%}"])
        header = [data, "F1 with --best-f1", "recall by default", "false positives by default"]
        table(header, [*rows, ["mean", "", "", f"{fmean(rates):.2%}"]])


def _right_family(report: Report) -> float:
    family = {attack: members for members in FAMILIES.values() for attack in members}
    caught = {name: figures.recall * figures.images for name, figures in report.attacks.items()}
    right = (caught[name] * sum(shares[other] for other in family[name]) for name, shares in report.confusion.items())
    return sum(right) / sum(caught.values())


def _busiest(model: sipts.Sipts) -> float:
    return max(Counter(member for chosen in model.sets for member in chosen).values()) / len(model.sets)


def together(shared: Path) -> None:
    """One SIPTS for all nine attacks, on ten splits."""
    for data in ("cifar10", "mnist"):
        attacks = {name: corpus.read(shared, data, name).pixels for name in corpus.attack_names(shared, data)}
        clean = corpus.read(shared, data, "clean").pixels
        results = [sipts.search(clean, attacks, split_seed=split, seed=split) for split in range(10)]
        reports, models = [result.report for result in results], [result.model for result in results]
        figures = {
            "mean false positives": f"{fmean(r.fpr for r in reports):.2%}",
            "mean recall": f"{fmean(r.mean_recall for r in reports):.3f}",
            "fewest sets drawn from": min(len(model.sets) for model in models),
            "widest gap, best set to worst": f"{max(r.best_set_recall - r.worst_set_recall for r in reports):.3f}",
            "most draws that hold one member": f"{max(map(_busiest, models)):.0%}",
            "caught images given the right family": f"{fmean(map(_right_family, reports)):.1%}",
        }
        table(["nine attacks, ten splits", data], figures.items())


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (single, together)}
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
