"""`reset-log`."""

from typing import Annotated

import typer

from penchant.cli.options import DEFAULT_REGISTRY, JsonOption, Name, RegistryOption, report
from penchant.cli.serving import RedisPrefix, RedisUrl
from penchant.errors import Invalid
from penchant.settings import DEFAULT_REDIS_PREFIX, Settings

commands = typer.Typer()


@commands.command("reset-log")
def reset_log(
    name: Name,
    yes: Annotated[bool, typer.Option("--yes", help="Do it, rather than describe it.")] = False,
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
    lost = (
        f"the log of {name!r} {place}, with its {size:,} bytes of feedback, its impressions, "
        f"and all that was learned beyond the checkpoints in {registry}"
    )
    if not yes:
        raise Invalid(f"this would delete {lost}. Add --yes to do so")
    ownership.reset_log(name, models, log, settings)
    report(as_json, {"name": name, "feedback_bytes": size}, f"Deleted {lost}.")
