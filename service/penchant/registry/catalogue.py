"""What the registry holds of a model, as plain data for people to read."""

from typing import Any

import msgspec

from penchant.errors import Unreadable
from penchant.registry import folders
from penchant.registry.registry import Registry, version_folder

_RECENT_RELEASES = 50


def catalogue(registry: Registry, name: str) -> dict[str, Any]:
    current = registry.release(name)
    states = {arm.version: "canary" if arm.share else "shadow" for arm in current.arms[1:]}
    states[current.version] = "released"
    numbers = range(max(1, current.number - _RECENT_RELEASES + 1), current.number + 1)
    checkpoints = sorted(registry.checkpoints(name).all(), key=lambda found: found.created)
    listing: dict[str, Any] = msgspec.to_builtins(
        {
            "name": name,
            "version": current.version,
            "release": current.number,
            "versions": [
                {"version": version, "state": states.get(version, "")}
                | _describe(registry, name, version)
                for version in registry.versions(name)
            ],
            "releases": [registry.release(name, number) for number in numbers],
            "checkpoints": [checkpoint._asdict() for checkpoint in checkpoints],
        }
    )
    return listing


def _describe(registry: Registry, name: str, version: int) -> dict[str, Any]:
    try:
        manifest = folders.read_manifest(registry.store, version_folder(name, version))
    except Unreadable as error:
        return {"state": "broken", "created": "", "origin": str(error), "details": {}}
    # The record of what it learned is for the gate, and is mostly hashes.
    details = {key: value for key, value in manifest.details.items() if key != "learned"}
    return {"created": manifest.created, "origin": manifest.origin, "details": details}
