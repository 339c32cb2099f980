"""The routes that list a model's versions and choose which of them serve."""

import contextlib
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Response
from msgspec import Meta, Struct

from penchant.api.dependencies import ADMIN_ONLY, Body, TheService
from penchant.api.openapi import documented
from penchant.api.preconditions import Expected, documented_change, tagged_reply
from penchant.api.service import Service
from penchant.errors import Invalid, LogUnavailable, Unreadable
from penchant.online.backlog import unlearned_since
from penchant.online.bodies import BodyDecoder
from penchant.registry import releasing, rollbacks, trials
from penchant.registry.catalogue import catalogue
from penchant.registry.records import Release
from penchant.registry.registry import Registry

router = APIRouter(prefix="/v1/models/{name}", tags=["releases"], dependencies=ADMIN_ONLY)

_Change = Callable[[Registry, str], Release]
Version = Annotated[int, Meta(ge=1, lt=10**9)]
Moment = Annotated[datetime, Meta(tz=True)]
Force = Annotated[bool, Meta(description="Even if it could refuse today's requests.")]
Fresh = Annotated[bool, Meta(description="From its saved weights, without what it has learned.")]


class Promotion(Struct, forbid_unknown_fields=True):
    version: Version
    force: Force = False
    fresh: Fresh = False


class Canary(Struct, forbid_unknown_fields=True):
    version: Version
    share: Annotated[float, Meta(ge=0, lt=1, description="Of the traffic; 0 for a shadow.")]
    force: Force = False
    fresh: Fresh = False


class Rollback(Struct, forbid_unknown_fields=True):
    to: Moment | None = None
    force: Force = False


_decode_promotion, _decode_canary = BodyDecoder(Promotion), BodyDecoder(Canary)
_decode_rollback = BodyDecoder(Rollback)


@router.get("/versions", **documented(dict[str, Any]))
def versions(name: str, service: TheService) -> Response:
    """The versions, recent releases and checkpoints, as `penchant versions --json` gives them."""
    listing = catalogue(service.registry, _known(service, name))
    return tagged_reply(listing, listing["release"])


@router.get("/release", **documented(Release))
def current_release(name: str, service: TheService) -> Response:
    """The current release in the registry. The status has the one that this replica serves."""
    release = service.registry.release(_known(service, name))
    return tagged_reply(release, release.number)


@router.post("/promote", **documented_change(Release, Promotion))
def promote(name: str, body: Body, service: TheService, expected: Expected) -> Response:
    """Release a version. One that has served or been tried keeps what it learned."""
    asked = msgspec.structs.asdict(_decode_promotion.one(body))
    return _changed(service, name, partial(releasing.promote, **asked, expected=expected))


@router.get("/rollback", **documented(rollbacks.Preview))
def preview_rollback(name: str, service: TheService, to: str | None = None) -> Response:
    """What a rollback would return to, and what it would end. Nothing changes."""
    try:
        moment = msgspec.convert(to, Moment | None)
    except msgspec.ValidationError:
        raise Invalid("`to` takes a time and its zone, like 2027-01-31T14:00:00Z", "to") from None
    current = service.registry.release(_known(service, name))
    preview = rollbacks.plan(service.registry, name, current, moment).preview()
    if moment:
        with contextlib.suppress(LogUnavailable, Unreadable):  # A rollback does not need the log.
            preview.unlearned_since = unlearned_since(service.crew.workers[name].log)
    return tagged_reply(preview, current.number)


@router.post("/rollback", **documented_change(Release, Rollback))
def rollback(name: str, body: Body, service: TheService, expected: Expected) -> Response:
    """Withdraw a canary, or undo the last promotion, or return to the weights of the time `to`."""
    asked = _decode_rollback.one(body or b"{}")
    undo = partial(releasing.rollback_to, moment=asked.to) if asked.to else releasing.rollback
    return _changed(service, name, partial(undo, force=asked.force, expected=expected))


@router.put("/canary", **documented_change(Release, Canary))
def start_canary(name: str, body: Body, service: TheService, expected: Expected) -> Response:
    """Try a version beside the released one, or change its share."""
    asked = msgspec.structs.asdict(_decode_canary.one(body))
    return _changed(service, name, partial(trials.start_trial, **asked, expected=expected))


@router.delete("/canary", **documented_change(Release))
def stop_canary(name: str, service: TheService, expected: Expected) -> Response:
    """End the trial. The released version serves all traffic again."""
    return _changed(service, name, partial(trials.stop_trial, expected=expected))


def enact(service: Service, name: str, change: _Change) -> Release:
    """Make a change and serve it here at once; the other replicas follow within two seconds.

    After a refusal too this replica catches up, so that its status shows the caller why.
    """
    _known(service, name)
    try:
        return change(service.registry, name)
    finally:
        service.crew.workers[name].poll_release()


def _changed(service: Service, name: str, change: _Change) -> Response:
    release = enact(service, name, change)
    return tagged_reply(release, release.number)


def _known(service: Service, name: str) -> str:
    """A model that fails to load passes, since a rollback may be its cure."""
    if name not in service.crew.workers:
        service.served(name)
    return name
