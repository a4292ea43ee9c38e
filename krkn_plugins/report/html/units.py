"""Times and amounts, as people read them."""

from datetime import UTC, datetime

from krkn_plugins.model.status import moment

NOTHING = "\N{EN DASH}"


def utc(time: str | None) -> str:
    return f"{datetime.fromisoformat(time).astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if time else NOTHING


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NOTHING
    if 0 < seconds < 0.9995:
        return f"{round(seconds * 1000, 2):.3g}ms"
    if seconds < 60:
        return f"{seconds:.3g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = zip((*divmod(hours, 24), minutes, rest), "dhms", strict=True)
    return " ".join(f"{amount}{unit}" for amount, unit in parts if amount)


def elapsed(start: str | None, end: str | None) -> str:
    since, until = moment(start), moment(end)
    return duration(None if since is None or until is None else max(until - since, 0))


def share(part: int, whole: int) -> str:
    """A few errors must not read as none."""
    if not whole:
        return NOTHING
    return "<0.1%" if 0 < part / whole < 0.001 else f"{part / whole:.1%}"


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
