"""Datasets: adding them, listing them and looking into one."""

from collections.abc import Callable

import streamlit as st

from sipts.images.batch import Unreadable
from sipts.images.dataset import LeftOut, image_at
from sipts_dashboard.allowed_folders import SETTING, Folders
from sipts_dashboard.installation import current
from sipts_dashboard.ui import demo, routes, text
from sipts_dashboard.ui.button_presses import once
from sipts_dashboard.ui.layout import caption, empty, facts, header, notice, problems, section, tiles
from sipts_dashboard.ui.pictures import gallery, picture
from sipts_dashboard.ui.tables import Column, paged, table
from sipts_dashboard.uploads import Progress, as_uploaded, file_name, forget_uploads, import_uploads, named
from sipts_store import Store
from sipts_store.datasets import StoredDataset
from sipts_store.importing import import_dataset

PREVIEWED = 24
JOBS_NAMED = 12
PREPARED = "The images have been resized and cropped as the classifier sees them, so no pipeline is applied to them."

Added = tuple[StoredDataset, bool]
"""A dataset, and whether it is new."""

COLUMNS: list[Column[StoredDataset]] = [
    Column("Name", lambda dataset: dataset.name, url=lambda dataset: routes.DATASETS.url(dataset=dataset.id)),
    Column("Size", lambda dataset: dataset.sizes),
    Column("Channels", lambda dataset: "colour" if dataset.colour else "grey"),
    Column("Images", lambda dataset: dataset.images, text.count),
    Column("MB", lambda dataset: dataset.bytes / 1e6, "{:,.1f}".format),
    Column("Added", lambda dataset: text.moment(dataset.created), text.when),
]
LEFT_OUT: list[Column[Unreadable]] = [
    Column("File", lambda item: as_uploaded(item.source)),
    Column("Cause", lambda item: item.error),
]


def page() -> None:
    store = current().store
    if (number := routes.number("dataset")) is not None:
        _one(store, store.datasets.get(number))
        return
    header("Datasets", "A search needs one set of clean images, and one set for each attack.")
    if store.datasets.page(1):
        paged("datasets", COLUMNS, store.datasets.page)
    else:
        with empty(
            "No datasets yet", "Start with handwritten digits and three attacks on them, or add your own below."
        ):
            demo.offer(store)
    section("Add a dataset", "Images, archives, arrays or Parquet. Save attacked images losslessly, as PNG.")
    upload, server = st.tabs(["Upload", "Server folder"])
    with upload, problems():
        _upload(store)
    with server, problems():
        _from_server(store, current().folders)


def _upload(store: Store) -> None:
    with st.form("upload", border=False):
        files = st.file_uploader("Files", accept_multiple_files=True, label_visibility="collapsed")
        name, prepared, asked = _choices_and_button("Add dataset", "By default, each archive's own")

    def store_uploads(progress: Progress, left_out: LeftOut) -> list[Added]:
        groups = named([(file.name, file.getvalue()) for file in files], name)
        added = [import_uploads(store, group, called, progress, left_out, prepared) for called, group in groups]
        forget_uploads()
        return added

    if asked:
        _add((name, prepared), store_uploads)


def _from_server(store: Store, folders: Folders) -> None:
    if folders.roots == ():
        notice(f"To read this server's files from here, start the dashboard with their folders in {SETTING}.")
        return
    with st.form("folder", border=False):
        if folders.roots:
            hint = "Choose one, or type a path"
            path = st.selectbox("Path", folders.suggestions(), None, placeholder=hint, accept_new_options=True)
        else:
            path = st.text_input("Path", placeholder="A folder, which is searched recursively, or a file")
        name, prepared, asked = _choices_and_button("Read path", "By default, the end of the path")
    if not asked:
        return
    checked = folders.checked(path or "")

    def store_path(progress: Progress, left_out: LeftOut) -> list[Added]:
        return [import_dataset(store, checked, name or None, progress, left_out=left_out, prepared=prepared)]

    _add((checked, name, prepared), store_path)


def _choices_and_button(action: str, hint: str) -> tuple[str, bool, bool]:
    """The name, whether the images are prepared, and whether the button was pressed."""
    prepared = st.checkbox("Prepared", key=f"prepared {action}", help=PREPARED)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        return st.text_input("Name", placeholder=hint, width=320).strip(), prepared, st.form_submit_button(action)


def _add(what: object, store_images: Callable[[Progress, LeftOut], list[Added]]) -> None:
    place = st.empty()

    def progress(images: int) -> None:
        place.caption(f"Stored {images:,} images…")

    def add() -> tuple[list[Added], list[Unreadable]]:
        unreadable: list[Unreadable] = []
        return store_images(progress, unreadable.append), unreadable

    try:
        added, unreadable = once(("add", what), add)
    finally:
        place.empty()
    if unreadable:
        links = text.joined(text.link(dataset.name, routes.DATASETS.url(dataset=dataset.id)) for dataset, _ in added)
        notice(text.joined([f"Left out {text.plural(len(unreadable), 'file')}. The other images are in", links], " "))
        table("left out", LEFT_OUT, unreadable)
        return
    (dataset, new), *others = added
    if others:
        routes.SEARCH.go()
    routes.DATASETS.go(dataset=dataset.id, **({} if new else {"known": 1}))


def _one(store: Store, stored: StoredDataset) -> None:
    dataset, jobs = store.datasets.content(stored.id), store.datasets.used_by(stored.id)
    actions = header(stored.name, within=routes.DATASETS)
    if len(store.datasets.page(2)) > 1 and actions.button("New search", type="primary", icon=":material/play_arrow:"):
        routes.SEARCH.go()
    if actions.button("Add another", icon=":material/add:"):
        routes.DATASETS.go()
    with actions.popover("Delete", disabled=bool(jobs), help="Jobs use this dataset." if jobs else None):
        if st.button("Delete these images for good", type="primary"):
            store.datasets.delete(stored.id)
            routes.DATASETS.go()
    if "known" in st.query_params:
        notice(f"Nothing was added: these images were stored already, as {stored.name}.")
    tiles(
        ("Images", text.count(dataset.count), "colour" if dataset.colour else "grey"),
        ("Size", dataset.sizes, f"{stored.bytes / 1e6:,.1f} MB in all"),
        ("Duplicates", text.count(dataset.duplicates), "repeat an earlier image"),
        ("Saved lossily", text.count(dataset.lossy), "as JPEG, say"),
        ("Skipped files", text.count(dataset.skipped), "were not images"),
        ("Left out", text.count(dataset.unreadable), "could not be read"),
    )
    links = [text.link(job, routes.JOBS.url(job=job)) for job in jobs[::-1][:JOBS_NAMED]]
    facts(
        {
            "Commonest sizes": ", ".join(f"{width}×{height} ({n:,})" for height, width, n in dataset.sizes.commonest),
            "Prepared": "yes" if dataset.prepared else "no",
            "Saved as": dataset.saved_as,
            "Among the skipped": ", ".join(map(file_name, dataset.skipped_names)),
            "Used by jobs": text.joined([*links, *["…"] * (len(jobs) > JOBS_NAMED)]),
            "Added": text.when(text.moment(stored.created)),
            "Digest": stored.digest,
        }
    )
    if dataset.unreadable_files:
        section("Left out")
        paged("left out", LEFT_OUT, lambda limit, offset: dataset.unreadable_files[offset : offset + limit])
    section("Preview")
    shown = min(PREVIEWED, dataset.count)
    images = (image_at(store.blobs, dataset, n * dataset.count // shown) for n in range(shown))
    gallery((picture(pixels, file_name(source)), [file_name(source)]) for source, pixels in images)
    caption(f"{shown} of {dataset.count:,}, evenly spaced.")
