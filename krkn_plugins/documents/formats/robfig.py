"""A schedule as the library robfig/cron reads it, which Chaos Mesh and Argo both use."""

import re

from krkn_plugins.documents.formats.fields import Fields
from krkn_plugins.model.cron import ScheduleCron


def robfig_cron(holder: Fields, key: str, tool: str, has_zone: bool = False) -> ScheduleCron:
    if holder.text(key).startswith(("CRON_TZ=", "TZ=")):
        holder.refuse(key, "cannot name a time zone here; remove that part, and set TZ for the run")
    cron = holder.require(key, ScheduleCron)
    if cron.every:
        return ScheduleCron.parse(f"@every {max(1, int(cron.every))}s")
    *rest, hour, day, month, weekday = cron.expression.split()
    if re.search("[lLwW]", day) or re.search("[lL#]|(?<!/)7", weekday):
        holder.refuse(key, f"{tool} knows no L, W or #, and its Sunday is 0")
    if day != "*" and weekday != "*":
        # Either of the two is enough there, also if one is written with a step, such as */2.
        day, weekday = re.sub(r"^\*/(?!1$)", "1-31/", day), re.sub(r"^\*/(?!1$)", "0-6/", weekday)
    if {hour, day, month, weekday} != {"*"} and not has_zone:
        holder.note(key, f"is in this run's time zone; that of {tool} is usually UTC, for which set TZ=UTC")
    return ScheduleCron.parse(" ".join([*rest, hour, day, month, weekday]))
