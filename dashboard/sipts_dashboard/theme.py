"""Colours and type, for light and dark. The fonts are those that Streamlit bundles."""

SERIES = ["#6a71ee", "#e8833a", "#1fa79a", "#d9568c", "#8fa832", "#3f9fe0", "#a26ad8", "#c9a227", "#b06a52", "#7d8799"]
"""These read well on both backgrounds."""

CLEAN, ATTACKED, NEUTRAL = SERIES[2], SERIES[1], SERIES[-1]

_BOTH = {
    "baseFontSize": 15,
    "baseRadius": "0.5rem",
    "chartCategoricalColors": SERIES,
    "linkUnderline": False,
    "showSidebarBorder": True,
    "showWidgetBorder": True,
}
_LIGHT_AND_DARK = {
    "primaryColor": ("#4f56d8", "#6a71ee"),
    "linkColor": ("#4349c4", "#a3a8ff"),
    "textColor": ("#1b2030", "#e4e7ef"),
    "backgroundColor": ("#ffffff", "#11141b"),
    "secondaryBackgroundColor": ("#f5f6fa", "#1a1e29"),
    "borderColor": ("#e0e3ec", "#2c3242"),
    "sidebar.backgroundColor": ("#f5f6fa", "#161a23"),
}

OPTIONS = {f"theme.{name}": value for name, value in _BOTH.items()} | {
    f"theme.{mode}.{name}": colour
    for name, colours in _LIGHT_AND_DARK.items()
    for mode, colour in zip(("light", "dark"), colours, strict=True)
}
