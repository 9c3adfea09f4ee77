// A plain link would load the whole application again. Streamlit follows the history, so move that instead.
// The sidebar's link to the current page is taken too: Streamlit would keep its query, and never return to the list.
window.followLink ??= (event) => {
  const link = event.target.closest('.stHtml a[href], [data-testid="stSidebarNavLink"][aria-current="page"]');
  if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  event.stopPropagation();
  history.pushState({}, "", link.closest(".stHtml") ? link.href : link.pathname);
  dispatchEvent(new PopStateEvent("popstate"));
  document.querySelector(".stMain").scrollTo(0, 0);
};
document.addEventListener("click", window.followLink, true);
