"""A schedule as the library robfig/cron reads it, which Chaos Mesh and Argo both use."""

import re

from krkn_plugins.documents.formats.fields import Fields
from krkn_plugins.model.cron import ScheduleCron


def robfig_cron(holder: Fields, key: str, tool: str, zone: str = "") -> ScheduleCron:
    """With no zone, it is in that of the tool's controller, which is UTC unless its installation says otherwise."""
    cron = holder.require(key, ScheduleCron)
    if cron.every:
        return ScheduleCron.parse(f"@every {max(1, int(cron.every))}s")
    if zone and cron.zone:
        holder.refuse(key, "names a time zone, as `timezone` does; keep one")
    zone = zone or cron.zone
    *rest, hour, day, month, weekday = cron.expression.split()
    if re.search("[lLwW]", day) or re.search("[lL#]|(?<!/)7", weekday):
        holder.refuse(key, f"{tool} knows no L, W or #, and its Sunday is 0")
    if day != "*" and weekday != "*":
        # Either of the two is enough there, also if one is written with a step, such as */2.
        day, weekday = re.sub(r"^\*/(?!1$)", "1-31/", day), re.sub(r"^\*/(?!1$)", "0-6/", weekday)
    if {hour, day, month, weekday} != {"*"} and not zone:
        holder.note(key, f"is read in UTC, as {tool} usually does; for another zone, start it with CRON_TZ=ZONE")
    return ScheduleCron.parse(" ".join([f"CRON_TZ={zone or 'UTC'}", *rest, hour, day, month, weekday]))
