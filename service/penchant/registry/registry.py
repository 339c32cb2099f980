"""Each model's numbered versions and releases.

Both are only ever created, never changed, so creating the next number is all the locking there is.
"""

import os
import re
from collections.abc import Callable, Container, Mapping
from typing import Any, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from penchant.errors import Conflict, Invalid, NotFound, Outdated, Unreadable, suggestion
from penchant.model.model import Model, Scorer
from penchant.registry import folders, records
from penchant.registry.checkpoints import Checkpoints
from penchant.registry.records import Arm, Manifest, Release, Rewound, Wishes
from penchant.registry.store import Store

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


class Loaded[AnyModel: Scorer](NamedTuple):
    name: str
    model: AnyModel
    manifest: Manifest
    version: int
    revision: int

    def __str__(self) -> str:
        checkpoint = f", as checkpointed at revision {self.revision}" if self.revision else ""
        return f"{self.name} version {self.version}{checkpoint}"


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise Invalid(
            f"{name!r} cannot name a model: use up to 100 letters, digits, '.', '_' and '-', "
            "starting with a letter or digit"
        )


def check_current(name: str, current: Release, expected: int | None) -> None:
    if expected not in (None, current.number):
        raise Outdated(
            f"model {name!r} is at release {current.number} ({current.reason}, at "
            f"{current.created:%Y-%m-%d %H:%M:%S %Z}), not {expected}; "
            "look at it again before you change it"
        )


class Registry:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.store = Store(location)

    def names(self, known: Container[str] = ()) -> list[str]:
        """The models that have a release. Those `known` to have one are not asked again."""
        return [
            name
            for name in self.store.folders("")
            if name in known or (_NAME.fullmatch(name) and self.store.read(_release_path(name, 1)))
        ]

    def versions(self, name: str) -> list[int]:
        check_name(name)
        return self._numbers(f"{name}/versions", f"/{folders.MANIFEST}")

    def checkpoints(self, name: str) -> Checkpoints:
        return Checkpoints(self.store, name)

    def add_version(
        self,
        name: str,
        model: Model,
        origin: str,
        wishes: Wishes | None = None,
        details: Mapping[str, Any] | None = None,
    ) -> int:
        """Store the next version, without releasing it."""
        manifest = Manifest(
            origin=origin, spec=model.spec, wishes=wishes or Wishes(), details=dict(details or {})
        )
        manifest, content = folders.freeze(manifest, model.snapshot())
        while True:
            version = max(self.versions(name), default=0) + 1
            folder = version_folder(name, version)
            try:
                folders.write(self.store, folder, manifest, content)
            except Conflict:
                if folders.read_manifest(self.store, folder).tensors != manifest.tensors:
                    self.store.delete(f"{folder}/{manifest.tensors}")
            else:
                return version

    def manifest(self, name: str, version: int) -> Manifest:
        if version not in (versions := self.versions(name)):
            self.release(name)
            newest = f"; its newest is {versions[-1]}" if versions else ""
            raise NotFound(f"model {name!r} has no version {version}{newest}")
        return folders.read_manifest(self.store, version_folder(name, version))

    def load[AnyModel: Scorer](self, reference: str, kind: type[AnyModel]) -> Loaded[AnyModel]:
        """`shop@7` is version 7, and `shop` the newest checkpoint of the released line."""
        name, at, number = reference.partition("@")
        if at:
            if not (number.isascii() and number.isdigit()):
                raise Invalid(f"{reference!r} must end in a version number, as in {name}@7")
            self.manifest(name, int(number))
            folder = version_folder(name, int(number))
            return Loaded(name, *folders.read(self.store, folder, kind), int(number), 0)
        release = self.release(name)
        loaded = self.load_line(name, release.arms[0], kind)
        loaded.model.add_categories(release.added_categories)
        return loaded

    def load_line[AnyModel: Scorer](
        self, name: str, arm: Arm, kind: type[AnyModel]
    ) -> Loaded[AnyModel]:
        """The newest checkpoint of a line, or its version if it has none."""
        checkpoints = self.checkpoints(name)
        folder, revision = version_folder(name, arm.version), 0
        if saved := checkpoints.of_line(arm.line):
            folder, revision = checkpoints.folder(saved[-1]), saved[-1].revision
        return Loaded(name, *folders.read(self.store, folder, kind), arm.version, revision)

    def release(self, name: str, number: int | None = None) -> Release:
        """The given release, or else the current one."""
        release = self._read_release(name, number) if number else self.newest_release(name)
        if release is None:
            hint = suggestion(name, self.names())
            raise NotFound(f"there is no model {name!r} in {self.store.location}{hint}")
        return release

    def releases(self, name: str) -> list[Release]:
        return [self.release(name, number) for number in range(1, self.release(name).number + 1)]

    def release_numbers(self, name: str) -> list[int]:
        return self._numbers(f"{name}/releases", ".json")

    def newest_release(self, name: str, known: Release | None = None) -> Release | None:
        """Given the one that was `known`, this lists nothing, so polling stays cheap."""
        check_name(name)
        if known is None or self._read_release(name, known.number) != known:
            numbers = self.release_numbers(name)
            return self._read_release(name, numbers[-1]) if numbers else None
        while following := self._read_release(name, known.number + 1):
            known = following
        return known

    def amend(
        self,
        name: str,
        reason: str,
        change: Callable[[Release], Release],
        expected: int | None = None,
        rewound: tuple[Rewound, ...] = (),
    ) -> Release:
        """Release `change(current)`, unless that changes nothing.

        With `expected` it is a compare-and-swap, which raises `Outdated` unless that is the current
        release's number. Without, it tries again if another writer gets there first.
        """
        while True:
            current = self.newest_release(name) or Release()
            check_current(name, current, expected)
            if (changed := change(current)) == current:
                return current
            release = replace(
                changed,
                number=current.number + 1,
                created=records.now(),
                reason=reason,
                rewound=rewound or UNSET,
            )
            try:
                self.store.create(_release_path(name, release.number), records.encode(release))
            except Conflict:
                continue
            return release

    def _numbers(self, folder: str, ending: str) -> list[int]:
        """Of the files named by a number and `ending`. Anything else there is not ours."""
        pattern = re.compile(rf"([0-9]+){re.escape(ending)}")
        found = map(pattern.fullmatch, self.store.files(folder))
        return sorted(int(one[1]) for one in found if one)

    def _read_release(self, name: str, number: int) -> Release | None:
        path = _release_path(name, number)
        content = self.store.read(path)
        release = None if content is None else records.decode(content, Release, path)
        if release and not release.arms:
            raise Unreadable(f"{path} is damaged: it names no version")
        return release


def version_folder(name: str, version: int) -> str:
    return f"{name}/versions/{version:06d}"


def _release_path(name: str, number: int) -> str:
    return f"{name}/releases/{number:06d}.json"
