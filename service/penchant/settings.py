"""How a scorer or a learner is set up. docs/configuration.md lists the flags and variables."""

from dataclasses import dataclass, field

import msgspec

DEFAULT_REDIS_PREFIX = "penchant"


@dataclass(frozen=True, kw_only=True)
class Settings:
    registry: str
    redis_url: str | None = field(default=None, repr=False)
    redis_prefix: str = DEFAULT_REDIS_PREFIX
    api_keys: tuple[str, ...] = field(default=(), repr=False)
    admin_keys: tuple[str, ...] = field(default=(), repr=False)
    max_backlog_mb: float = 2048  # For each stream of each model.
    retain_seconds: float = 60  # How long entries stay in the log after they are learned.
    any_host: bool = True  # False on loopback without keys, where only local names are answered.
    archive: str | None = None  # A folder or bucket for settled examples.
    log_format: str = "text"
    log_level: str = "info"

    def to_json(self) -> str:
        """For a child process; it holds the secrets."""
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str) -> Settings:
        return msgspec.json.decode(text, type=cls)

    @property
    def max_backlog_bytes(self) -> float:
        return self.max_backlog_mb * 2**20
