"""The frame around every page."""

from pathlib import Path

import streamlit as st

from sipts_dashboard.pages import assemble, datasets, jobs, monitor, published, search, sequences, workers
from sipts_dashboard.ui import routes
from sipts_dashboard.ui.layout import notice, problems

ASSETS = Path(__file__).with_name("assets")

SECTIONS = {
    "Find": [
        (routes.DATASETS, datasets.page, "photo_library"),
        (routes.SEARCH, search.page, "add_circle"),
        (routes.JOBS, jobs.page, "timeline"),
        (routes.SEQUENCES, sequences.page, "filter_alt"),
    ],
    "Deploy": [(routes.ASSEMBLE, assemble.page, "grid_view"), (routes.PUBLISHED, published.page, "verified_user")],
    "Operate": [(routes.MONITOR, monitor.page, "flag"), (routes.WORKERS, workers.page, "dns")],
}


def main() -> None:
    st.set_page_config(page_icon=ASSETS / "icon.svg", layout="wide", initial_sidebar_state=210)
    st.logo(ASSETS / "logo.svg", icon_image=ASSETS / "icon.svg", size="large")
    st.html(ASSETS / "style.css")
    chosen = st.navigation(
        {
            section: [route.page(show, f":material/{icon}:") for route, show, icon in pages]
            for section, pages in SECTIONS.items()
        },
        expanded=True,
    )
    st.set_page_config(page_title=f"{chosen.title} · sipts")
    with st.container(key="script"):
        st.html(f"<script>{(ASSETS / 'links.js').read_text()}</script>", unsafe_allow_javascript=True)
    with problems():
        chosen.run()


def apologise(error: Exception) -> bool:
    """For a bug. Its message might quote a password, so only the log has it."""
    notice(f"This page failed with an unexpected {type(error).__name__}. The dashboard's log has the details.", "bad")
    return True
