// A plain link would load the whole application again. Streamlit follows the history, so move that instead.
window.followLink ??= (event) => {
  const link = event.target.closest(".stHtml a[href]");
  if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  history.pushState({}, "", link.href);
  dispatchEvent(new PopStateEvent("popstate"));
  document.querySelector(".stMain").scrollTo(0, 0);
};
document.addEventListener("click", window.followLink);
