"""`reset-log`."""

from typing import Annotated

import typer

from penchant.cli.options import DEFAULT_REGISTRY, JsonOption, Name, RegistryOption, report
from penchant.cli.serving import RedisPrefix, RedisUrl
from penchant.errors import Invalid
from penchant.settings import DEFAULT_REDIS_PREFIX, Settings

commands = typer.Typer()

_OWNERS = {
    "later": "a later state of this registry, such as the one that this was copied from",
    "unrelated": "an unrelated registry",
}


@commands.command("reset-log")
def reset_log(
    name: Name,
    yes: Annotated[bool, typer.Option("--yes", help="Do it, rather than describe it.")] = False,
    take_over: Annotated[
        bool, typer.Option("--take-over", help="Even if the log is an unrelated registry's.")
    ] = False,
    registry: RegistryOption = DEFAULT_REGISTRY,
    redis_url: RedisUrl = None,
    redis_prefix: RedisPrefix = DEFAULT_REDIS_PREFIX,
    as_json: JsonOption = False,
) -> None:
    """Empty a model's log, so that it goes on from a registry that was restored or made again."""
    from penchant.log import open_backend
    from penchant.online import ownership
    from penchant.registry.registry import Registry

    settings = Settings(registry=registry, redis_url=redis_url, redis_prefix=redis_prefix)
    models, log = Registry(registry), open_backend(settings).log(name)
    models.release(name)
    place = f"under the Redis prefix {redis_prefix!r}" if redis_url else "in the SQLite file"
    size = log.survey().extents["feedback"].size
    owner = ownership.Ownership(name, models, log, settings).owner()
    lost = (
        f"the log of {name!r} {place}, with its {size:,} bytes of feedback, learned or not, its "
        "impressions, and all that was learned beyond the checkpoints in "
    )
    if owner == "this":
        lost += registry
    else:
        lost += (
            f"the registry that owns it. That is not {registry}, but {_OWNERS[owner]}. "
            "Once the log is deleted, that registry's scorers answer feedback with 503 and its "
            "learners stand by. To run both, give each its own PENCHANT_REDIS_PREFIX"
        )
    if not yes or (owner == "unrelated" and not take_over):
        flags = "--yes --take-over" if owner == "unrelated" else "--yes"
        condition = "" if owner == "this" else ", but only if that registry is gone for good"
        raise Invalid(f"this would delete {lost}. Add {flags} to delete it{condition}")
    ownership.reset_log(name, models, log, settings)
    report(as_json, {"name": name, "feedback_bytes": size, "owner": owner}, f"Deleted {lost}.")
