"""Showing what a search found, and what a SIPTS is."""

from typing import TYPE_CHECKING

from sipts_cli.output import facts, percent, print_json, say, table

if TYPE_CHECKING:
    from sipts.detector.model import Sipts
    from sipts.detector.records import Report
    from sipts.engine.records import SearchResult
    from sipts.metrics import Interval

NO_BETTER = "The search found nothing better than chance: it cannot tell these attacked images from the clean ones."


def show_result(job: int, result: "SearchResult") -> None:
    say(f"Job {job} tried {result.evaluations:,} sequences in {result.search_seconds:.1f} s.")
    if not result.report.better_than_chance:
        say(NO_BETTER)
        return
    attacks = result.model.attacks
    rows = (
        [
            attack,
            best.sequence,
            f"{best.fitness:.3g}",
            *(f"{result.finalists[best.sequence][a].f1:.3f}" for a in attacks),
        ]
        for attack, best in result.best.items()
    )
    table(
        ["Best for", "Sequence", "Fitness", *attacks], rows, "Each best sequence alone: validation F1 on every attack"
    )
    show_model(result.model)


def show_model(model: "Sipts") -> None:
    rows = (
        [
            member.name,
            ", ".join(member.covers),
            percent(sum(m in chosen for chosen in model.sets) / len(model.sets)),
        ]
        for m, member in enumerate(model.members)
    )
    table(["Member", "Covers", "In draws"], rows, "The pool")
    if model.test:
        show_report(model.test, "The SIPTS on test images that the search never saw")
    say()
    budget = "the best F1" if model.budget.fpr is None else f"a false-positive budget of {model.budget.fpr * 100:g}%"
    sets = f"{model.covering_sets:,} of size {len(model.sets[0])}, of which {len(model.sets):,} can be drawn"
    facts(
        {
            "Threshold": f"{model.threshold:.4g}, for {budget}",
            "Covering sets": sets,
            "Worst set's recall": model.test and percent(model.test.worst_set_recall),
            "Uncovered attacks": ", ".join(model.uncovered) or "none",
            "Families": ", ".join(" + ".join(family) for family in model.families),
            "Too few images": model.budget.shortfall,
        }
    )


def show_report(report: "Report", title: str) -> None:
    rows = (
        [
            attack,
            f"{figures.images:,}",
            f"{figures.f1:.3f}",
            _with_interval(figures.recall, figures.recall_interval),
            _with_interval(figures.fpr, figures.fpr_interval),
            f"{figures.auc:.3f}" + ("" if figures.better_than_chance else " (chance)"),
        ]
        for attack, figures in report.attacks.items()
    )
    table(["Attack", "Images", "F1", "Recall (95%)", "False positives (95%)", "AUC"], rows, title)
    names = list(next(iter(report.confusion.values())))
    if len(names) > 1:
        shares = ([attack, *(f"{named[name]:.0%}" for name in names)] for attack, named in report.confusion.items())
        table(["Attack", *names], shares, "What caught images are taken for")


def public_fields(model: "Sipts") -> dict[str, object]:
    """All but the key and the weights."""
    members = [
        member.model_dump(include={"name", "sequence", "features", "covers", "validation"}) for member in model.members
    ]
    fields = model.model_dump(mode="json", exclude={"key", "members", "accepted"})
    return fields | model.accepted.model_dump(mode="json") | {"members": members}


def present(model: "Sipts", as_json: bool) -> None:
    if as_json:
        print_json(public_fields(model))
    else:
        show_model(model)


def _with_interval(rate: float, interval: "Interval") -> str:
    return f"{rate:.1%} ({interval[0] * 100:.1f}–{interval[1] * 100:.1f})"
