from pydantic import Field

from krkn_plugins import CONFIG_MAPS, Create, Kind, ObjectName, Patch, Plan, PositiveDuration, Resource, TimedKind, Undo

LIMIT_RANGES = Resource("", "limitranges", "LimitRange")


class CorruptKey(Kind):
    """Puts garbage in one key of a ConfigMap for a time."""

    config_map: ObjectName = Field(description="The ConfigMap.")
    key: str = Field(description="The key to corrupt.")
    duration: PositiveDuration = Field(description="How long the fault lasts.")

    undo = Undo.AT_END

    def plan(self, view, rng):
        found = view.get(CONFIG_MAPS, self.config_map)
        return Plan([Patch(CONFIG_MAPS, found, {("data", self.key): "garbage"})], hold=self.duration)

    def permissions(self):
        return Patch.permissions(CONFIG_MAPS, self.config_map)


class OwnLimits(Kind):
    """Adds a LimitRange, and tightens the one that is there with a value that the server spells otherwise."""

    duration: PositiveDuration = Field(description="How long the fault lasts.")

    undo = Undo.AT_END

    def plan(self, view, rng):
        limits = [{"type": "Container", "max": {"cpu": "0.5"}}]
        tighten = Patch(LIMIT_RANGES, view.get(LIMIT_RANGES, "there"), {("spec", "limits"): limits})
        return Plan(
            [tighten, Create(LIMIT_RANGES, {"metadata": {"name": "added"}, "spec": {"limits": limits}})],
            hold=self.duration,
        )

    def permissions(self):
        return Patch.permissions(LIMIT_RANGES, "there") | Create.permissions(LIMIT_RANGES)


class HoldPort(TimedKind):
    """Listens on a port of pods, so that nothing else can."""

    held_port: int = Field(description="The port.")

    action = "hold-port"

    def settings(self, view):
        return {"port": self.held_port}
