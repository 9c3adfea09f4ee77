"""The form for a new search. Its fields, limits and help all come from `Settings`."""

from collections.abc import Iterable
from typing import Any, Literal, get_args, get_origin

import streamlit as st
from pydantic.fields import FieldInfo

from sipts.copies.processing import PROCESSING
from sipts.engine.planning import MAX_ATTACKS
from sipts.errors import SiptsError
from sipts.features import FEATURE_SETS
from sipts.filters.registry import FILTERS
from sipts.methods import METHODS
from sipts.pipeline import Pipeline
from sipts.pipeline_text import MEANINGS, as_text, parse_pipeline
from sipts.registry import Registry
from sipts.settings import Settings
from sipts_dashboard.installation import current
from sipts_dashboard.ui import demo, pickers, routes
from sipts_dashboard.ui.button_presses import once
from sipts_dashboard.ui.layout import columns, empty, header, problems, section
from sipts_orchestrator.submit import MAX_REPEATS, submit
from sipts_store import Store

BASIC = ("method", "fpr", "best_f1", "strict")
LABELS = {
    "exif_rotation": "EXIF rotation",
    "fpr": "False-positive budget",
    "best_f1": "Best F1 instead",
    "start_with": "Seed sequences",
}
PARTS: dict[str, Registry[Any]] = {"filters": FILTERS, "features": FEATURE_SETS, "processing": PROCESSING}
"""The settings that choose among installed parts."""
BROWSER_INTEGERS = 2**53


def page() -> None:
    store = current().store
    cloned = None if (number := routes.number("clone")) is None else store.jobs.get(number)
    header("New search", f"Filled in from job {number}." if cloned else "Find the filters that expose each attack.")
    if len(datasets := pickers.datasets(store)) < 2:
        title = "Add one more dataset" if datasets else "First add some images"
        with empty(title, "A search needs a clean dataset and at least one attacked one."):
            if not datasets:
                demo.offer(store)
            st.page_link(routes.DATASETS.page(), label="Add a dataset" if datasets else "Add your own")
        return
    names = {id: name for name, id in datasets.items()}
    section("Images")
    clean, attacks = _images(
        list(datasets),
        names[cloned.clean_id] if cloned else None,
        {names[id]: attack for attack, id in cloned.attacks.items()} if cloned else {},
    )
    section("Pipeline", "What your software does to a file before the classifier sees it. Leave it empty for nothing.")
    steps = _pipeline(cloned.settings.pipeline if cloned else None)
    section("Settings")
    chosen, repeats = _settings(cloned.settings.model_dump() if cloned else {})
    if (
        st.button("Start search", type="primary", icon=":material/play_arrow:", disabled=not (clean and attacks))
        and clean
    ):
        with problems():
            chosen["pipeline"] = parse_pipeline(**steps)
            _start(store, datasets[clean], [(name, datasets[dataset]) for name, dataset in attacks], chosen, repeats)


def _images(datasets: list[str], clean: str | None, named: dict[str, str]) -> tuple[str | None, list[tuple[str, str]]]:
    """The clean dataset, and each attack's name and dataset."""
    left, right = st.columns([1, 2])
    clean = left.selectbox("Clean images", datasets, datasets.index(clean) if clean else None, **routes.in_url("clean"))
    attacked = right.multiselect(
        "Attacked images",
        datasets,
        list(named),
        max_selections=MAX_ATTACKS,
        select_all=False,
        **routes.in_url("attacks"),
    )
    attacks: list[tuple[str, str]] = []
    for dataset, column in zip(attacked, columns(len(attacked)), strict=True):
        default = named.get(dataset) or dataset.rpartition("/")[2]
        name = column.text_input(f"Name of attack {len(attacks) + 1}", default, **routes.in_url(f"name of {dataset}"))
        attacks.append((name.strip(), dataset))
    return clean, attacks


def _pipeline(start: Pipeline | None) -> dict[str, Any]:
    typed = as_text(start) if start else {}
    steps: dict[str, Any] = {}
    for name, place in zip(MEANINGS, columns(len(MEANINGS)), strict=True):
        label, kind = _label(name), Pipeline.model_fields[name].annotation
        common = {"help": MEANINGS[name], **routes.in_url(name)}
        if kind is bool:
            steps[name] = place.toggle(label, name in typed, **common)
        elif get_origin(kind) is Literal:
            usual, *others = get_args(kind)
            index = others.index(typed[name]) if name in typed else None
            steps[name] = place.selectbox(label, others, index, placeholder=usual, **common)
        else:
            steps[name] = place.text_input(label, typed.get(name, ""), placeholder="None", **common).strip() or None
    return steps


def _label(name: str) -> str:
    return LABELS.get(name, name.replace("_", " ").capitalize())


def _settings(start: dict[str, Any]) -> tuple[dict[str, Any], int]:
    chosen: dict[str, Any] = {}

    def ask(names: Iterable[str], places: Iterable[Any]) -> None:
        for name, place in zip(names, places, strict=False):
            with place:
                usual = METHODS[chosen["method"]].defaults.get(name) if chosen else None
                chosen[name] = _widget(name, Settings.model_fields[name], start, usual)

    first, second, third = st.columns(3)
    ask(BASIC, [first, second, second, first])
    meaning = "Run this many jobs with consecutive seeds, to see which sequences are found every time."
    repeats = third.number_input("Repeats", 1, MAX_REPEATS, help=meaning, **routes.in_url("repeats"))
    rest = [name for name in Settings.names_for(chosen["method"]) if name not in (*BASIC, "pipeline")]
    lists = [name for name in rest if get_origin(Settings.model_fields[name].annotation) is tuple]
    with st.expander("Advanced"):
        ask((name for name in rest if name not in lists), columns(len(rest) - len(lists)))
        ask(lists, st.columns(len(lists)))
    return chosen, repeats


def _widget(name: str, field: FieldInfo, start: dict[str, Any], usual: object) -> Any:
    """An empty field gives None, which leaves the setting to its default. `usual` is the method's own default."""
    value: Any = start.get(name, None if field.is_required() else field.default)
    label, kind = _label(name), field.annotation
    common = {"help": field.description, **routes.in_url(name)}
    if kind is bool:
        return st.toggle(label, value, **common)
    if get_origin(kind) is Literal:
        return st.selectbox(label, get_args(kind), get_args(kind).index(value), **common)
    if name in PARTS:
        installed = sorted({*PARTS[name].names(), *value})
        return st.multiselect(label, installed, list(value), placeholder="All of the method's", **common)
    if get_origin(kind) is tuple:
        lines = st.text_area(label, "\n".join(value), placeholder="One a line, such as median > blur", **common)
        return [line for line in lines.splitlines() if line.strip()]
    bounds = {
        key: getattr(rule, key) for rule in field.metadata for key in ("ge", "gt", "le", "lt") if hasattr(rule, key)
    }
    least, most = bounds.get("ge", bounds.get("gt")), bounds.get("le", bounds.get("lt"))
    if kind is float:
        return st.number_input(label, float(least or 0), most, value, 0.005, "%g", **common)
    if most and most > BROWSER_INTEGERS:  # A browser would round these, so Settings reads them as text.
        return st.text_input(label, str(value), **common).strip() or None
    return st.number_input(label, least, most, value, 1, placeholder=str(usual or "Automatic"), **common)


def _start(store: Store, clean: int, attacks: list[tuple[str, int]], chosen: dict[str, Any], repeats: int) -> None:
    if len(dict(attacks)) < len(attacks):
        raise SiptsError("Two attacks have the same name.")
    if clean in dict(attacks).values():
        raise SiptsError("The clean images cannot be an attack as well.")
    settings = Settings.of(**chosen)
    with st.spinner("Checking and splitting the images"):
        jobs = once((clean, attacks, settings, repeats), lambda: submit(store, clean, dict(attacks), settings, repeats))
    routes.JOBS.go(**({"job": jobs[0]} if repeats == 1 else {}))
