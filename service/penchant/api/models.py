"""The routes that describe a model and set its policy."""

from functools import partial
from typing import Annotated

import msgspec
from fastapi import APIRouter, Response
from msgspec import UNSET, Meta, Struct, UnsetType

from penchant.api.dependencies import ADMIN_ONLY, Body, TheService, json_reply
from penchant.api.openapi import documented
from penchant.api.preconditions import Expected, documented_change, tagged_reply
from penchant.api.releases import enact
from penchant.log.interface import START
from penchant.log.pages import Pages
from penchant.model.policy import Policy, Probability, TopK
from penchant.model.quality import Measures
from penchant.online.bodies import BodyDecoder
from penchant.online.outcomes import REJECTIONS_KEPT, Rejection
from penchant.online.signs.sign import Sign
from penchant.online.status import (
    Learning,
    Trial,
    learning_status,
    live_quality,
    problems,
    trial_status,
)
from penchant.online.wire import unseal
from penchant.registry import releasing

router = APIRouter(prefix="/v1/models", tags=["models"])


class Listed(Struct):
    name: str
    version: int
    revision: int


class Listing(Struct):
    models: list[Listed]


class Status(Struct):
    name: str
    version: int
    revision: int
    release: int
    categories: tuple[str, ...]
    softmax: bool
    window: Annotated[float | None, Meta(description="In seconds.")]
    shown: str
    policy: Policy
    learning: Learning
    quality: dict[str, Measures]
    trial: Trial | None
    signs: Annotated[list[Sign], Meta(description="Of a broken feed.")]
    weights: int
    unknown_features: Annotated[list[str], Meta(description="Some that were ignored lately.")]
    problems: list[str]
    warnings: list[str]


class PolicyChange(Struct, forbid_unknown_fields=True):
    """What is left out stays. Thresholds are merged by category, and null removes."""

    thresholds: dict[str, Probability | None] | UnsetType | None = UNSET
    top_k: TopK | UnsetType | None = UNSET
    explore: Probability | UnsetType = UNSET
    learn: bool | UnsetType = UNSET


class Rejections(Struct):
    rejected: list[Rejection]


_decode_change = BodyDecoder(PolicyChange)


@router.get("", **documented(Listing))
async def list_models(service: TheService) -> Response:
    """The models that this replica serves."""
    fronts = [
        (follower.name, serving.mirrors[0].front) for follower, serving in service.all_served()
    ]
    return json_reply(
        Listing([Listed(name, one.version, one.state.revision) for name, one in fronts])
    )


@router.get("/{name}", **documented(Status))
async def status(name: str, service: TheService) -> Response:
    """What this replica serves, and how learning goes."""
    follower, serving = service.served(name)
    release, replica = serving.release, serving.mirrors[0].front
    state = replica.state
    return tagged_reply(
        Status(
            name=name,
            version=replica.version,
            revision=state.revision,
            release=release.number,
            categories=replica.model.categories,
            softmax=replica.model.spec.softmax,
            window=release.window or None,
            shown=release.shown,
            policy=release.policy,
            learning=learning_status(follower, serving, state.counts),
            quality=live_quality(follower, replica.line),
            trial=trial_status(follower, serving),
            signs=follower.view.report.signs,
            weights=replica.model.weights.size,
            unknown_features=service.traffic.answers[name].unknown_sample,
            problems=problems(follower),
            warnings=follower.warnings,
        ),
        release.number,
    )


@router.get("/{name}/policy", **documented(Policy))
async def policy(name: str, service: TheService) -> Response:
    """How probabilities become decisions."""
    release = service.served(name)[1].release
    return tagged_reply(release.policy, release.number)


@router.patch("/{name}/policy", dependencies=ADMIN_ONLY, **documented_change(Policy, PolicyChange))
def change_policy(name: str, body: Body, service: TheService, expected: Expected) -> Response:
    """Change the policy, here at once and on every other replica within two seconds."""
    changes = msgspec.to_builtins(_decode_change.one(body))
    change = partial(releasing.change_policy, changes=changes, expected=expected)
    release = enact(service, name, change)
    return tagged_reply(release.policy, release.number)


@router.get("/{name}/rejected", dependencies=ADMIN_ONLY, **documented(Rejections))
def rejected(name: str, service: TheService) -> Response:
    """The latest feedback that the learner could not use, newest first, each with its reason."""
    entries = list(Pages(service.served(name)[0].log, "rejected").scan(START))[-REJECTIONS_KEPT:]
    return json_reply(Rejections([unseal(entry, Rejection) for _, entry in reversed(entries)]))
