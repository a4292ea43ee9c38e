"""What a namespace demands of the pods and containers that are added to it."""

import re
from dataclasses import dataclass
from typing import Self

from krkn_plugins.model.image import IMAGE_UID
from krkn_plugins.model.objects import Json


@dataclass(frozen=True)
class Admission:
    pod_security: str = ""
    assigned_user: int | None = None
    """The first of the range that OpenShift has given the namespace."""
    assigned_group: int | None = None

    @classmethod
    def of(cls, namespace_metadata: Json) -> Self:
        def first_of(name: str) -> int | None:
            found = re.match("[0-9]+", namespace_metadata.get("annotations", {}).get(f"openshift.io/sa.scc.{name}", ""))
            return int(found[0]) if found else None

        level = namespace_metadata.get("labels", {}).get("pod-security.kubernetes.io/enforce", "")
        return cls(level, first_of("uid-range"), first_of("supplemental-groups") or first_of("uid-range"))

    @property
    def user(self) -> int:
        """It is named and not left to OpenShift, which fills in none for a caller that may use any uid."""
        return self.assigned_user or IMAGE_UID

    @property
    def pod_identity(self) -> Json:
        own_group = {} if self.assigned_user else {"runAsGroup": IMAGE_UID}
        return {"runAsUser": self.user, **own_group, "fsGroup": self.assigned_group or IMAGE_UID}

    @property
    def limits_privileges(self) -> bool:
        return self.pod_security in ("baseline", "restricted") or self.assigned_user is not None
