from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, TypedDict


class Mount(TypedDict):
    path: str
    source: str
    type: str
    options: str


@dataclass(frozen=True)
class Brief:
    """The node's settings, which the service wrote into the instance's user data."""

    node: str
    service: str
    certificate: str
    token: str
    launched_at: int
    lease_until: int
    shutdown_seconds: int
    closing_seconds: int
    heartbeat_seconds: int
    patience_seconds: int
    spot: bool
    slots: int
    mounts: list[Mount]
    users: dict[str, int]
    cell: dict[str, str]

    @classmethod
    def of(cls, data: dict[str, Any]) -> Brief:
        """Build from user data. Unknown keys are ignored, so old images suit a newer service."""
        return cls(**{field.name: data[field.name] for field in fields(cls)})
