"""The paper's Tables 5 to 8, rebuilt on the corpus, beside its claims and our default method.

usage: python -m benchmarks.paper SHARED

Each method searches each data set once, for all its attacks, and every figure is from that job's test quarter.
As in the paper, thresholds aim for the best F1, and nothing is fitted to tolerate harmless processing.
"""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch

from benchmarks import paper_claims as claims
from benchmarks import paper_rivals
from benchmarks.paper_jobs import Detector, Job
from benchmarks.tables import table
from benchmarks.victims import as_zip, victim
from sipts import metrics, sequences
from sipts.assembly.selection import PoolChoices
from sipts.attacks.batch_attack import attack_batch
from sipts.attacks.catalogue import BOUNDED, configure_attack
from sipts.attacks.classifier import logits, to_floats
from sipts.detector.model import Sipts
from sipts.errors import SiptsError
from sipts.images.split import TEST
from sipts.kernels import to_planes
from sipts.redteam.assess import assess
from sipts.redteam.attackers import POOL
from sipts.redteam.filter_gradients import DifferentiableSequences
from sipts.redteam.gradient_descent import ROUND
from sipts.settings import Settings

REPEATS = 20
SET_SIZES = (1, 2, 3, 4, 6)
SHORTER = {
    "paper": {"imagenet": {"length": 2}},
    "residual": {"mnist": {"generations": 4}, "cifar10": {"generations": 4}, "imagenet": {"generations": 1}},
}
"""Searches that are cut short, so that the whole benchmark takes minutes."""

BUDGET = {"mnist": 76, "cifar10": 8}
"""The corpus's, in grey levels."""

BPDA_IMAGES, SLOW_BPDA_IMAGES = 48, 16

Jobs = dict[str, Job]


def run_jobs(shared: Path, method: str, stack: ExitStack) -> Jobs:
    jobs = {}
    for data, claimed in claims.TABLE_5.items():
        settings = Settings.of(method=method, best_f1=True, strict=True, **SHORTER[method].get(data, {}))
        published = [claims.DEFENCE, *(sequence for sequence, *_ in claimed.values())] if method == "paper" else []
        jobs[data] = Job.run(shared, data, settings, published, stack)
    return jobs


def f1(job: Job, detector: Detector, attack: str) -> str:
    return f"{job.f1(detector, job.test(attack)):.2f}"


def table_5(paper: Jobs, default: Jobs) -> None:
    def row(data: str, attack: str) -> list[str]:
        job, ours, (published, claimed, claimed_share) = paper[data], default[data], claims.TABLE_5[data][attack]
        found, ends = job.result.best[attack].sequence, job.endings(attack, REPEATS)
        return [
            f"{data} {attack}",
            f"{claimed:.2f}",
            f1(job, job.detector(attack, published), attack),
            f1(job, job.detector(attack), attack),
            f1(ours, ours.detector(attack), attack),
            f"{claimed_share:.0%}",
            f"{ends[sequences.canonical(published)] / REPEATS:.0%}",
            f"{ends[found] / REPEATS:.0%}",
            found.replace(claims.AS, "AS").replace(claims.BS, "BS").replace(claims.AN, "AN"),
        ]

    header = ["Table 5", "F1 claimed", "published sequence", "found sequence", "default method"]
    header += ["GA % claimed", "GA %, published", "GA %, found", "sequence found"]
    table(header, [row(data, attack) for data, attacks in claims.TABLE_5.items() for attack in attacks])


class ThroughDefence(torch.nn.Module):
    """The mean of the classifier's logits with and without the paper's sequence in front, which BPDA sees through."""

    def __init__(self, classifier: torch.nn.Module, pixels: np.ndarray) -> None:
        super().__init__()
        self.classifier, self.defence = classifier, DifferentiableSequences([claims.DEFENCE], to_planes(pixels))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        filtered = self.defence(images * 255)[0] / 255
        return (self.classifier(images) + self.classifier(filtered)) / 2


def held_out(job: Job, classifier: torch.nn.Module) -> tuple[np.ndarray, np.ndarray]:
    """The clean test images that the classifier gets right, shuffled, with their classes."""
    pixels, classes = job.test("clean"), job.sets["clean"].classes[job.parts["clean"] == TEST]
    right = np.random.default_rng(0).permutation(
        np.flatnonzero(logits(classifier, to_floats(pixels)).argmax(1) == classes)
    )
    return pixels[right], classes[right]


def table_6(shared: Path, paper: Jobs, default: Jobs) -> None:
    def rows(data: str) -> Iterator[list[object]]:
        job, classifier = paper[data], victim(shared, data)
        pixels, classes = held_out(job, classifier)
        defended = ThroughDefence(classifier, pixels).eval()
        for name, claimed in claims.TABLE_6[data].items():
            bounded = configure_attack(name).name in BOUNDED
            count = BPDA_IMAGES if bounded else SLOW_BPDA_IMAGES
            attack = configure_attack(name, BUDGET[data] / 255 if bounded else None)
            made = attack_batch(defended, attack, pixels[:count], classes[:count], np.random.default_rng(0)).images
            made = np.stack(made)
            made = made[logits(classifier, to_floats(made)).argmax(1) != classes[:count]]
            defence = job.detector(name, claims.DEFENCE)
            detectors = defence, job.result.model.predict, default[data].result.model.predict
            after = (f"{job.f1(detector, made):.2f}" if len(made) else "–" for detector in detectors)
            yield [f"{data} {name}", len(made), f"{claimed:.2f}", f1(job, defence, name), *after]

    header = ["Table 6", "images", "F1 claimed", "that sequence, no BPDA", "that sequence", "paper SIPTS"]
    table([*header, "default SIPTS"], [row for data in claims.TABLE_6 for row in rows(data)])


def aimed_at_the_score(shared: Path, paper: Jobs) -> None:
    """What Table 6 leaves out: attackers who lower the detector's score."""
    rows = []
    for data, budget in BUDGET.items():
        classifier, model = victim(shared, data), paper[data].result.model
        with tempfile.TemporaryDirectory() as folder:
            clean = as_zip(Path(folder, "clean.zip"), *held_out(paper[data], classifier))
            report = assess(model, classifier, clean, limit=32, steps=5 * ROUND, budgets=[budget], attackers=[POOL])
        rows.append([data, f"{budget}/255", f"{report.levels[0].fpr:.1%}", report.best.at(budget)])
    table(["paper SIPTS, pool attacker", "budget", "false positives", "fool and pass"], rows)


def table_7(shared: Path, paper: Jobs, default: Jobs) -> None:
    def measured(name: str, data: str, attack: str) -> float:
        job = paper[data]
        training = job.train("clean"), job.train(attack)
        if name in paper_rivals.LEARNERS:
            detector = paper_rivals.on_pixels(name, *training)
        elif name == "Feature Squeezing":
            detector = paper_rivals.feature_squeezing(victim(shared, data), *training)
        else:
            detector = (job if name == "paper" else default[data]).detector(attack)
        return job.f1(detector, job.test(attack))

    rows = []
    for name, claimed in {**claims.TABLE_7, "default": (None,) * len(claims.TABLE_7_COLUMNS)}.items():
        here = [measured(name, *column) for column in claims.TABLE_7_COLUMNS]
        cells = (f"{x:.2f}" + (f" ({claim:.2f})" if claim else "") for x, claim in zip(here, claimed, strict=True))
        rows.append([name, *cells, f"{np.mean(here):.2f}"])
    table(["Table 7: F1 (claimed)", *(" ".join(column) for column in claims.TABLE_7_COLUMNS), "mean"], rows)


def table_8(paper: Jobs, default: Jobs) -> None:
    def cell(job: Job, attack: str) -> str:
        return f1(job, job.detector("fgsm"), attack)

    table(
        ["Table 8: fitted on fgsm", "F1 claimed", "paper method", "default method"],
        [
            [f"{data} {attack}", f"{claimed:.2f}", cell(paper[data], attack), cell(default[data], attack)]
            for data, attacks in claims.TABLE_8.items()
            for attack, claimed in attacks.items()
        ],
    )


def overall(paper: Jobs, default: Jobs) -> None:
    def figures(model: Sipts) -> list[object]:
        recall, fpr = model.test.mean_recall, model.test.fpr
        shares = (1 + recall - fpr) / 2, metrics.balanced_f1(recall, fpr), recall, fpr
        return [*(f"{share:.3f}" for share in shares), len(model.sets)]

    rows = [["claimed", *claims.OVERALL.values(), "", "", ""]]
    for name, jobs in {"paper": paper, "default": default}.items():
        rows += [[f"{data}, {name} method", *figures(job.result.model)] for data, job in jobs.items()]
    table(["all attacks, a random set", "accuracy", "F1", "recall", "false positives", "sets"], rows)


def by_set_size(paper: Jobs, default: Jobs) -> None:
    def assembled(job: Job, size: int) -> str:
        try:
            report = job.stages.tested(job.stages.assemble(job.fitted, PoolChoices(set_size=size))).test
        except SiptsError:
            return "no cover"
        return f"{report.fpr:.1%} / {report.mean_recall:.1%}"

    def any_member(job: Job) -> list[str]:
        """Each attack's own detector keeps its threshold, and one alarm is enough. Averaged over random sets."""
        detectors, names = [job.detector(attack) for attack in job.fitted.attacks], list(job.sets)
        flags = [np.array([detector(job.test(name)) for detector in detectors]) for name in names]
        rng, cells = np.random.default_rng(0), []
        for size in SET_SIZES:
            draws = [rng.permutation(len(detectors))[:size] for _ in range(100)]
            fpr, *recalls = (np.mean([each[draw].any(0) for draw in draws]) for each in flags)
            cells.append(f"{fpr:.1%} / {np.mean(recalls):.1%}")
        return cells

    rows = []
    for data in BUDGET:
        rows.append([f"{data}, paper method, any alarm", *any_member(paper[data])])
        for name, job in {"paper": paper[data], "default": default[data]}.items():
            rows.append([f"{data}, {name} method", *(assembled(job, size) for size in SET_SIZES)])
    table(["false positives / recall, by set size", *map(str, SET_SIZES)], rows)


def main(shared: Path) -> None:
    with ExitStack() as stack:
        paper, default = run_jobs(shared, "paper", stack), run_jobs(shared, "residual", stack)
        table_5(paper, default)
        table_6(shared, paper, default)
        aimed_at_the_score(shared, paper)
        table_7(shared, paper, default)
        table_8(paper, default)
        overall(paper, default)
        by_set_size(paper, default)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
