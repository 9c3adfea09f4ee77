"""The empty installation's first step."""

import streamlit as st

from sipts.demo import sample
from sipts_dashboard.ui import routes
from sipts_store import Store
from sipts_store.importing import import_dataset


def offer(store: Store) -> None:
    """A button that stores the bundled digits, and fills in a search of them."""
    if st.button("Load the demo data", type="primary", icon=":material/bolt:"):
        clean, attacks = sample()
        with st.spinner("Storing the images"):
            names = [import_dataset(store, path, f"digits/{path.stem}")[0].name for path in (clean, *attacks.values())]
        routes.SEARCH.go(clean=names[0], attacks=names[1:])
