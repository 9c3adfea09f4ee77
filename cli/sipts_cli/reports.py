"""Showing what a search found, and what a SIPTS is."""

from typing import TYPE_CHECKING

from sipts.pipeline_text import as_options
from sipts_cli.output import facts, percent, print_json, say, table, tell

if TYPE_CHECKING:
    from sipts.assembly.suspect_clean_images import Suspects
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
    tell_suspects(result.suspects)


def tell_suspects(suspects: "Suspects | None") -> None:
    if suspects:
        tell(f"{suspects}." if suspects.dropped else f"{suspects}. --drop-suspects leaves them out.")


def show_model(model: "Sipts") -> None:
    rows = (
        [
            member.name,
            ", ".join(model.covered_by(member.name)),
            percent(sum(m in chosen for chosen in model.sets) / len(model.sets)),
        ]
        for m, member in enumerate(model.members)
    )
    table(["Member", "Covers", "In draws"], rows, "The pool")
    if model.test:
        show_report(model.test, "The SIPTS on test images that the search never saw")
    elif model.recall:
        table(["Attack", "Recall"], ([a, percent(r)] for a, r in model.recall.items()), "At this threshold")
    say()
    budget = "the best F1" if model.budget.fpr is None else f"a false-positive budget of {model.budget.fpr * 100:g}%"
    sets = f"{model.covering_sets:,} of size {len(model.sets[0])}, of which {len(model.sets):,} can be drawn"
    facts(
        {
            "Threshold": f"{model.threshold:.4g}, for {budget}",
            "Pipeline": model.pipeline and as_options(model.pipeline),
            "Covering sets": sets,
            "Worst set's recall": model.test and percent(model.test.worst_set_recall),
            "Uncovered attacks": ", ".join(model.uncovered)
            or ("none" if model.recall else "unknown at this threshold"),
            "Families": ", ".join(" + ".join(family) for family in model.families),
            "Too few images": model.budget.shortfall,
            "Not fit to publish": model.why_useless and f"it {model.why_useless}",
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
    if report.attacks:
        table(["Attack", "Images", "F1", "Recall (95%)", "False positives (95%)", "AUC"], rows, title)
    if report.clean_paths or not report.attacks:
        _show_clean_paths(report)
    _show_deployment(report)
    names = list(next(iter(report.confusion.values()), ()))
    if len(names) > 1:
        shares = ([attack, *(f"{named[name]:.0%}" for name in names)] for attack, named in report.confusion.items())
        table(["Attack", *names], shares, "What caught images are taken for")


def _show_clean_paths(report: "Report") -> None:
    parts = [(path, part.images, part.fpr, part.fpr_interval) for path, part in report.clean_paths.items()]
    parts.append(("all", report.clean_images, report.fpr, report.fpr_interval))
    rows = ([path, f"{images:,}", _with_interval(fpr, interval)] for path, images, fpr, interval in parts)
    table(["Path", "Images", "False positives (95%)"], rows, "Clean images")


def _show_deployment(report: "Report") -> None:
    attacks = list(report.attacks)
    if report.processing:
        rows = (
            [kind, _with_interval(after.fpr, after.fpr_interval), *(percent(after.recall.get(a)) for a in attacks)]
            for kind, after in report.processing.items()
        )
        table(
            ["Processing", "False positives (95%)", *attacks],
            rows,
            f"{'Recall after' if attacks else 'After'} processing",
        )
    if attacks and (rates := list(report.attacks[attacks[0]].recall_at)):
        recalls = ([rate, *(percent(report.attacks[a].recall_at[rate]) for a in attacks)] for rate in rates)
        table(["False positives", *attacks], recalls, "Recall at other thresholds")


def public_fields(model: "Sipts") -> dict[str, object]:
    """All but the key, the weights and the lists of hashes and scores."""
    members = [
        member.model_dump(include={"name", "sequence", "features", "validation"})
        | {"rule": member.rule.kind, "covers": model.covered_by(member.name)}
        for member in model.members
    ]
    fields = model.model_dump(
        mode="json", exclude={"key", "members", "accepted", "seen", "attack_scores", "clean_scores"}
    )
    derived = {"members": members, "recall": model.recall, "uncovered": model.uncovered}
    return fields | model.accepted.model_dump(mode="json") | derived


def present(model: "Sipts", as_json: bool, **more_fields: object) -> None:
    if as_json:
        print_json(public_fields(model) | more_fields)
    else:
        show_model(model)


def _with_interval(rate: float, interval: "Interval") -> str:
    return f"{rate:.1%} ({interval[0] * 100:.1f}–{interval[1] * 100:.1f})"
