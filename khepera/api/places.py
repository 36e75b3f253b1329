"""Lists and changes a policy's named places and keep-out zones."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from khepera.agents.loading import load_agent, load_policy
from khepera.agents.places.agent import with_map
from khepera.agents.policy import Policy
from khepera.api.outputs import claiming
from khepera.files import FilePath
from khepera.navigation.map import Place, Zone, text_of_zone
from khepera.navigation.mapping import NAMED_PLACES
from khepera.navigation.places import Box, edited
from khepera.tables import Table, Tabular


@dataclass(frozen=True, repr=False)
class PlaceList(Tabular):
    policy: Policy  # with the changes
    names: dict[str, tuple[float, float]]
    lamp: tuple[float, float] | None
    keep_out: list[Zone]

    def __repr__(self) -> str:
        return f"<Places {self.names}, keep out of {self.keep_out}>"

    def facts(self) -> dict[str, Any]:
        """As plain values, for JSON."""
        return {"places": self.names, "lamp": self.lamp, "keep_out": self.keep_out}

    def tables(self) -> list[Table]:
        known = ({"lamp": self.lamp} if self.lamp else {}) | self.names
        places = [(name, f"{x:z.0f},{y:z.0f}") for name, (x, y) in known.items()]
        zones = [(text_of_zone(zone),) for zone in self.keep_out]
        return [Table("Places, in mm", places or [("none",)]), Table("Keep-out zones", zones or [("none",)])]


def places(
    policy: FilePath | Policy,
    *,
    add: Mapping[str, Place] | Iterable[tuple[str, Place]] = (),
    remove: str | Iterable[str] = (),
    keep_out: Iterable[Box] = (),
    allow: Iterable[Box] = (),
) -> PlaceList:
    """Make all of these changes or none, and list what there then is. A file is rewritten; a `Policy` stays as it is.

    `keep_out` takes boxes (x1, y1, x2, y2). `allow` removes zones, each by its box or by a point in it.
    """
    added = list(add.items() if isinstance(add, Mapping) else add)
    changes = added, [remove] if isinstance(remove, str) else list(remove), list(keep_out), list(allow)
    path = policy if isinstance(policy, str | os.PathLike) and any(changes) and os.path.isfile(policy) else None
    with claiming(path):  # It is read under the lock, so that no other change is lost.
        policy = load_policy(policy)
        before = with_map(load_agent(policy), "have places").mapped("have places")
        after = edited(before, *changes)
        if after.facts != before.facts:
            about = policy.metadata
            notes = tuple(note for note in about.report.notes if not note.startswith(NAMED_PLACES))
            facts = after.with_places(about.facts)
            policy = Policy(replace(about, facts=facts, report=replace(about.report, notes=notes)), policy.arrays)
            if path:
                policy.save(path)
    return PlaceList(policy, after.facts.names, after.facts.lamp, after.facts.keep_out)
