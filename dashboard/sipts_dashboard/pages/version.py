"""One published version: its figures, a verdict on an image, its aliases and its lineage."""

from functools import partial

import streamlit as st

from sipts.detector.heat_map import tinted
from sipts.detector.model import Sipts
from sipts.engine.inspection import TeamVote, differences, explain
from sipts.images.decoding import decode
from sipts_dashboard.ui import reports, routes, text
from sipts_dashboard.ui.button_presses import once
from sipts_dashboard.ui.layout import caption, facts, header, notice, problems, section, tiles
from sipts_dashboard.ui.pictures import gallery, picture
from sipts_dashboard.ui.tables import Column, table
from sipts_store import NotFound, Store
from sipts_store.models import AliasMove, Published

MAX_IMAGE_MB = 64

TEAMS: list[Column[TeamVote]] = [
    Column("Team for", lambda team: ", ".join(team.catches)),
    Column("Voters", lambda team: ", ".join(team.voters)),
    Column("Score", lambda team: team.score, "{:+.2f}".format),
]
MOVES: list[Column[AliasMove]] = [
    Column("Alias", lambda move: move.alias),
    Column("Version", lambda move: move.version),
    Column("Moved", lambda move: text.moment(move.moved), text.when),
    Column("Rolled back", lambda move: move.undone and text.moment(move.undone), text.when),
]


def show(store: Store, published: Published) -> None:
    model = store.models.load(published)
    aliases = text.joined((text.badge(alias, "info") for alias in published.aliases), " ")
    header(published, f"Detects {', '.join(model.attacks)}.", aliases, routes.PUBLISHED).download_button(
        "Download",
        partial(store.models.file, published),
        f"{published.name}-{published.version}.sipts",
        "application/octet-stream",
        help="The file holds the key of the draw, so keep it private.",
        on_click="ignore",
        icon=":material/download:",
    )
    reports.warnings(model)
    if model.test:
        reports.headline(model, model.test, "test")
    else:
        recalls = ", ".join(f"{attack} {text.percent(recall)}" for attack, recall in model.recall.items())
        notice(
            "This version has no test figures, as its threshold was set anew." + (recalls and f" Recall: {recalls}.")
        )
    tabs = st.tabs(["Figures", "Try an image", "Aliases", "Lineage"], key="tab", bind="query-params")
    with tabs[0]:
        if model.test:
            reports.by_attack(model.test, "test")
            reports.naming(model.test, "test")
        reports.pool(model)
    with tabs[1], problems():
        _try(model)
    with tabs[2]:
        _aliases(store, published)
    with tabs[3]:
        _lineage(store, model)


def _try(model: Sipts) -> None:
    file = st.file_uploader("Drop an image to see its verdict. It is not stored.", max_upload_size=MAX_IMAGE_MB)
    if not file:
        return
    image = decode(file.getvalue(), file.name, model.pipeline)
    explanation = explain(model, image)
    verdict, stages = explanation.verdict, explanation.stages
    if verdict.score is None:
        notice(f"Not judged: {verdict.error}.", "bad")
        return
    alike = ", ".join(name for name in verdict.family if name != verdict.attack)
    tiles(
        (
            "Verdict",
            text.badge("Adversarial", "bad") if verdict.adversarial else text.badge("Clean", "good"),
            file.name,
        ),
        ("Score", f"{verdict.score:.2f}", f"the threshold is {model.threshold:.2f}"),
        ("Likeliest attack", verdict.attack or "–", f"hard to tell from {alike}" if alike else ""),
    )
    section(
        "Why",
        "The members drawn for this image vote in teams, in log odds. The score is that of the most suspicious team.",
    )
    changes, gain = differences(list(stages.values()))
    seen = next(iter(stages.values()))[0]
    evidence = tinted(seen, model.heat_map(image, prepared=True) - model.threshold)
    gallery(
        [
            (picture(seen, file.name), ["Input"]),
            (picture(evidence, "Evidence"), ["Evidence", "red where it looks attacked"]),
            *((picture(x, name), [f"Difference ×{gain}", name]) for name, x in zip(stages, changes, strict=True)),
        ]
    )
    table("votes", TEAMS, explanation.teams)


def _aliases(store: Store, published: Published) -> None:
    caption(f"A service started as “sipts serve {published.name}@production” follows that alias as it moves.")
    with st.form("alias", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
        alias = st.text_input("Alias", "production", width=260).strip()
        point, back = (
            st.form_submit_button("Point it here", type="primary"),
            st.form_submit_button("Undo its last move"),
        )
    with problems():
        if point:
            st.query_params["model"] = str(store.models.set_alias(str(published), alias))
            st.rerun()
        if back:
            target = once(("undo", published.name, alias), partial(store.models.rollback, published.name, alias))
            st.query_params["model"] = str(target)
            st.rerun()
    if moves := store.models.alias_history(published.name):
        table("alias history", MOVES, moves)


def _lineage(store: Store, model: Sipts) -> None:
    lineage = model.lineage
    datasets = [
        ("Clean images", lineage.clean),
        *((f"Attack {name}", digest) for name, digest in lineage.attacks.items()),
    ]
    settings = {name: getattr(lineage.settings, name) for name in lineage.settings.model_dump(exclude_defaults=True)}
    facts(
        [
            ("Made", f"{lineage.created} by sipts {lineage.code_version}, with the {model.method} method"),
            ("Note", lineage.note),
            ("Jobs", text.joined(text.link(job, routes.JOBS.url(job=job)) for job in lineage.jobs)),
            *((label, _dataset(store, digest)) for label, digest in datasets),
            ("Settings", ", ".join(f"{name} {text.setting(value)}" for name, value in settings.items())),
            ("Threshold", f"{model.threshold:.4g}, set on {model.budget.clean_images:,} clean images"),
            ("Recalibrated on", lineage.recalibrated_on and _dataset(store, lineage.recalibrated_on)),
        ]
    )


def _dataset(store: Store, digest: str) -> object:
    try:
        dataset = store.datasets.get(digest)
    except NotFound:
        return f"{digest[:12]}, which is not stored here"
    return text.link(dataset.name, routes.DATASETS.url(dataset=dataset.id))
