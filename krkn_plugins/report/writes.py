"""What became of a scenario's writes: in all of its ticks, as JSON, as text, and beside an earlier run."""

from collections.abc import Iterator, Sequence

from krkn_plugins.model.events import WritesChecked, WritesFound
from krkn_plugins.model.words import some
from krkn_plugins.report import shape

_KEPT_IDS, _KEPT_LOSSES, _SHOWN_IDS = 10, 1000, 3
# How much is lost depends on the moment at which the fault comes.
_FACTOR = 1.5
_COUNTS = {
    "lost": "lost writes",
    "duplicated": "duplicated writes",
    "unexpected": "stored writes that were never sent",
    "refusedButPresent": "stored writes that were refused",
}


def added(first: WritesChecked, second: WritesChecked) -> WritesChecked:
    one, other = first.found, second.found
    found = one or other
    if one and other:
        found = WritesFound(
            one.lost + other.lost,
            one.duplicated + other.duplicated,
            one.unexpected + other.unexpected,
            one.refused_but_present + other.refused_but_present,
            max(one.seconds_lost, other.seconds_lost),
            (one.lost_ids + other.lost_ids)[:_KEPT_IDS],
            (one.duplicated_ids + other.duplicated_ids)[:_KEPT_IDS],
            (one.losses + other.losses)[:_KEPT_LOSSES],
            one.sees_duplicates,
        )
    acknowledged, unknown = first.acknowledged + second.acknowledged, first.unknown + second.unknown
    return WritesChecked(acknowledged, unknown, first.refused + second.refused, found, first.doubt or second.doubt)


def writes_as_json(writes: WritesChecked) -> shape.Writes:
    found = writes.found
    return shape.Writes(
        acknowledged=writes.acknowledged,
        unknown=writes.unknown,
        refused=writes.refused,
        lost=found.lost if found else None,
        duplicated=found.duplicated if found and found.sees_duplicates else None,
        unexpected=found.unexpected if found else None,
        refusedButPresent=found.refused_but_present if found else None,
        secondsLost=found.seconds_lost if found else None,
        lostIds=list(found.lost_ids) if found else [],
        duplicatedIds=list(found.duplicated_ids) if found else [],
        losses=[
            shape.Loss(at=each.at, seconds=each.seconds, count=each.count) for each in (found.losses if found else ())
        ],
        notTested=["power loss", *(["duplicates"] if found and not found.sees_duplicates else [])],
        doubt=writes.doubt or None,
    )


def counts_of(writes: WritesChecked) -> str:
    said = f"writes: {writes.acknowledged} acknowledged, {writes.unknown} unknown, {writes.refused} refused"
    if not (found := writes.found):
        return f"{said}; they were not read back"
    return f"{said}; {found.lost} lost" + f", {found.duplicated} duplicated" * found.sees_duplicates


def lines_of(writes: WritesChecked, faults_at: Sequence[float]) -> Iterator[str]:
    yield counts_of(writes)
    if not (found := writes.found):
        return
    if found.losses:
        began, ids = found.losses[0].at, some(found.lost_ids[:_SHOWN_IDS])
        offset = began - min(faults_at, key=lambda at: abs(at - began), default=began)
        when = f"{abs(offset):.1f}s {'before' if offset < 0 else 'after'} the fault began"
        yield f"  lost: the writes of {found.seconds_lost:.1f}s, from {when}, such as {ids}"
    if found.duplicated_ids:
        yield f"  duplicated: such as {some(found.duplicated_ids[:_SHOWN_IDS])}"
    yield "  power loss was not tested" + "; nor were duplicates, since readBack has no `ids`" * (
        not found.sees_duplicates
    )


def worse_writes(old: shape.Writes | None, new: shape.Writes | None) -> Iterator[str]:
    if not new or new["lost"] is None:
        if old and old["lost"] is not None:
            yield "its writes are no longer checked"
        return
    for key, name in _COUNTS.items():
        was, now = _figure(old, key), _figure(new, key)
        if now > _FACTOR * was:
            yield f"the {name} rose from {was:g} to {now:g}" if old else f"it now has {now:g} {name}"
    was, now = _figure(old, "secondsLost"), _figure(new, "secondsLost")
    if was and now > max(_FACTOR * was, was + 1):
        yield f"the time whose writes were lost rose from {was:.3g}s to {now:.3g}s"


def _figure(writes: shape.Writes | None, key: str) -> float:
    value = writes.get(key) if writes else None
    return value if isinstance(value, int | float) else 0
