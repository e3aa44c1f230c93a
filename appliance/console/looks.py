"""Icons, as SVG paths on a 16 by 16 grid, and the colour and icon of each state."""

_RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5z"


def _dot(x: float, y: float) -> str:
    return f"M{x} {y - 1.75}a1.75 1.75 0 1 0 0 3.5a1.75 1.75 0 0 0 0-3.5z"


ICONS = {
    "check": f"{_RING}M5.25 8.25l1.9 1.9l3.6-4",
    "cross": f"{_RING}M5.75 5.75l4.5 4.5M10.25 5.75l-4.5 4.5",
    "clock": f"{_RING}M8 4.75V8l2.25 1.5",
    "running": f"{_RING}M6.75 5.75v4.5L10.25 8z",
    "dash": f"{_RING}M5.5 8h5",
    "pause": f"{_RING}M6.5 6v4M9.5 6v4",
    "info": f"{_RING}M8 7.5v3.5M8 5v.1",
    "warning": "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
    "search": "M7 2.25a4.75 4.75 0 1 0 0 9.5a4.75 4.75 0 0 0 0-9.5zM10.5 10.5l3.5 3.5",
    "route": "M2.5 2.5v4a3 3 0 0 0 3 3h8M10.5 6.5l3 3l-3 3",
    "lock": "M3.5 7h9v7h-9zM5.5 7V4.75a2.5 2.5 0 0 1 5 0V7",
    "outside": "M6.5 3.5h-3v9h9v-3M9.5 2.5h4v4M13.5 2.5l-5.5 5.5",
    "merge": f"{_dot(4, 3.5)}{_dot(4, 12.5)}{_dot(12.25, 9)}M4 5.25v5.5M4.5 5.25c.75 2.5 3 3.75 6 3.75",
    "keys": "M1.5 4h13v8.5h-13zM4.25 6.75h.1M6.75 6.75h.1M9.25 6.75h.1M11.75 6.75h.1M5 9.75h6",
    "theme": "M13.5 9.5a5.9 5.9 0 1 1-7-7a4.9 4.9 0 0 0 7 7z",
    "leave": "M6.5 2.5h-4v11h4M6.5 8h7.5M11 5l3 3l-3 3",
    "/": "M1.5 8.5h3l2-5.5l3 10l2-4.5h3",
    "/deliveries": "M2 9l1.75-6h8.5L14 9v4H2zM2 9h3.5l1 1.75h3l1-1.75H14",
    "/dead-letters": "M14 7.5v-4H2v9h6.5M2 4l6 4.5L14 4M11.25 10.25l3 3M14.25 10.25l-3 3",
    "/runs": f"{_RING}M6.75 5.75v4.5L10.25 8z",
    "/pull-requests": f"{_dot(4, 3.5)}{_dot(4, 12.5)}{_dot(12, 12.5)}M4 5.25v5.5M12 10.75V3.5H8.5",
    "/insights": "M2 13.5h12M4 11V8M8 11V3M12 11V6",
    "/review-runs": "M2 3h12v8H8l-3 2.75V11H2zM5.75 7l1.5 1.5l3-3",
    "/code": "M5.25 4.5L1.75 8l3.5 3.5M10.75 4.5l3.5 3.5l-3.5 3.5M9 3l-2 10",
    "/alerts": "M2.75 11.5C3.5 10.5 4 9.5 4 6a4 4 0 0 1 8 0c0 3.5.5 4.5 1.25 5.5zM6.75 14h2.5",
    "/recovery": "M2.5 6a5.9 5.9 0 1 1-.1 3.75M2 2.5v3.75h3.75",
    "/audit": "M3.5 2h9v12h-9zM6 5.25h4M6 8h4M6 10.75h2",
    "/settings": f"{_dot(10, 4.5)}{_dot(6, 11.5)}M2 4.5h6.25M11.75 4.5H14M2 11.5h2.25M7.75 11.5H14",
}

_LOOKS = {
    ("good", "check"): "completed done success sent posted approved ok recovered delivered active",
    (
        "bad",
        "cross",
    ): "failed dead failure timed_out startup_failure hopeless changes_requested refused exhausted expired",
    ("busy", "clock"): "queued waiting pending requested",
    ("busy", "running"): "processing leased in_progress running syncing",
    ("busy", "warning"): "overloaded unreachable action_required suspended",
    ("busy", "pause"): "paused withheld",
    ("good", "/pull-requests"): "open",
    ("quiet", "/pull-requests"): "draft",
    ("bad", "/pull-requests"): "closed",
    ("violet", "merge"): "merged",
}
_BY_STATE = {state: look for look, states in _LOOKS.items() for state in states.split()}


def look_of(state: str) -> tuple[str, str]:
    return _BY_STATE.get(state, ("quiet", "dash"))
