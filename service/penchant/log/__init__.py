"""The log: each model's streams of bytes, a lease, and a fenced commit, on Redis or SQLite."""

from penchant.errors import Invalid
from penchant.log.interface import Backend
from penchant.settings import Settings


def open_backend(settings: Settings) -> Backend:
    """Nothing is reached until it is used."""
    if settings.redis_url:
        from penchant.log.redis import RedisBackend

        return RedisBackend(settings.redis_url, settings.redis_prefix)
    if "://" in settings.registry:
        raise Invalid("a registry on S3 needs a Redis for its log; set PENCHANT_REDIS_URL")
    from penchant.log.sqlite import SqliteBackend

    return SqliteBackend(settings.registry)
