"""The registry: every published version, and their comparison."""

from collections.abc import Sequence
from functools import partial

import streamlit as st

from sipts.detector.model import Sipts
from sipts_dashboard.installation import current
from sipts_dashboard.pages import version
from sipts_dashboard.ui import routes, text
from sipts_dashboard.ui.layout import empty, header, section
from sipts_dashboard.ui.tables import Column, paged, table
from sipts_store import Store
from sipts_store.models import Published

OFFERED = 100

NAME: Column[Published] = Column("SIPTS", str, url=lambda published: routes.PUBLISHED.url(model=published))
TEST: list[Column[Published]] = [
    Column("Test recall", lambda published: published.mean_recall, text.percent),
    Column("Test false positives", lambda published: published.fpr, text.percent),
]
COLUMNS: list[Column[Published]] = [
    NAME,
    Column("Aliases", lambda published: ", ".join(published.aliases) or None, partial(text.badge, tone="info")),
    Column("Attacks", lambda published: ", ".join(published.attacks)),
    *TEST,
    Column("Published", lambda published: text.moment(published.created), text.when),
]


def page() -> None:
    store = current().store
    if reference := st.query_params.get("model"):
        version.show(store, store.models.find(reference))
        return
    header("Published", "Versions never change. An alias, such as production, moves among them.")
    if not (offered := store.models.latest(OFFERED)):
        empty("Nothing is published yet", "Assemble a SIPTS from a finished job, and give it a name.", routes.ASSEMBLE)
        return
    compared = st.multiselect(
        "Compare versions",
        offered,
        placeholder="Compare versions…",
        label_visibility="collapsed",
        accept_new_options=True,
        select_all=False,
        **routes.in_url("compare"),
    )
    if compared:
        _compare(store, [store.models.find(reference) for reference in compared])
    else:
        paged("published", COLUMNS, partial(store.models.page, None))


def _compare(store: Store, versions: Sequence[Published]) -> None:
    models: dict[str, Sipts] = {str(published): store.models.load(published) for published in versions}

    def f1(attack: str, published: Published) -> float | None:
        test = models[str(published)].test
        return test.attacks[attack].f1 if test and attack in test.attacks else None

    attacks = dict.fromkeys(attack for published in versions for attack in published.attacks)
    section("Figures", "Each on its own test images, which differ if its datasets do.", "test")
    by_attack = [Column(f"F1 on {attack}", partial(f1, attack), text.figure) for attack in attacks]
    table("figures", [NAME, *TEST, *by_attack], versions)
    section("Make-up")
    columns: list[Column[Published]] = [
        NAME,
        Column("Method", lambda published: published.lineage.settings.method),
        Column("Jobs", lambda published: ", ".join(map(str, published.lineage.jobs))),
        Column("Members", lambda published: len(models[str(published)].members)),
        Column("Drawn sets", lambda published: len(models[str(published)].sets)),
        Column("Budget", lambda published: models[str(published)].budget.fpr, "{:.2%}".format),
        Column("Threshold", lambda published: models[str(published)].threshold, text.figure),
    ]
    table("make-up", columns, versions)
