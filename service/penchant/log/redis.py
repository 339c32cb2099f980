"""The log on Redis Streams. A model's keys share a hash tag, so its scripts run on Cluster too."""

import contextlib
import hashlib
import re
import time
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

from redis.exceptions import AskError, NoScriptError

from penchant.errors import Conflict, Invalid
from penchant.log import scripts
from penchant.log.address import parse_address
from penchant.log.connection import Connection
from penchant.log.interface import (
    CLEARED,
    SURVEYED,
    Entry,
    Extent,
    LogFull,
    Position,
    Stream,
    Survey,
)
from penchant.log.replication import Replication
from penchant.settings import DEFAULT_REDIS_PREFIX

_NOT_PERSISTENT = "Redis does not persist, so a restart loses clicks; set appendonly yes"
_PREFIX = re.compile(r"[A-Za-z0-9_.:/-]{1,100}")  # A brace would change the keys' hash tag.
_MEASURING_SECONDS = 1  # The most that a survey spends on entries that others appended.


class RedisBackend:
    def __init__(self, url: str, prefix: str = DEFAULT_REDIS_PREFIX) -> None:
        if not _PREFIX.fullmatch(prefix):
            raise Invalid(
                f"{prefix[:100]!r} cannot be PENCHANT_REDIS_PREFIX: "
                "use up to 100 letters, digits, '.', '_', '-', ':' and '/'"
            )
        self._prefix = prefix
        self._connection = Connection(parse_address(url))
        self._replication = Replication(self._connection)
        self._digests: dict[str, str] = {}
        self.client = self._connection.client

    def log(self, name: str) -> RedisLog:
        return RedisLog(self, f"{self._prefix}:{{{name}}}:")

    def check(self) -> list[str]:
        clustered, warnings = self._connection.clustered, []
        with self.client() as client:
            nodes = client.get_primaries() if clustered else ()
            for server in [client.get_redis_connection(node) for node in nodes] or [client]:
                info = server.info()
                _refuse_if_unfit(info, clustered)
                self._replication.observe(server, info)
                if not info.get("aof_enabled"):
                    warnings = [_NOT_PERSISTENT]
        return warnings

    def range(self, key: str, first: str, last: str, count: int) -> Any:
        """Entries as Redis sends them: an id, and a flat list of names and values."""
        with self.client() as client:
            with contextlib.suppress(AskError):  # The key has moved to another node.
                # Under a name in bytes, redis-py does not build a dict for every entry.
                command = b"XRANGE", key, first, last, "COUNT", count
                return self._connection.primary(key).execute_command(*command)
            found = client.xrange(key, first, last, count)
        return [(id_, [*chain(*fields.items())]) for id_, fields in found]

    def run(
        self,
        script: str,
        keys: Sequence[str],
        *arguments: bytes | str | int,
        replicated: bool = False,
    ) -> Any:
        with self.client() as client:
            send = client.execute_command
            if replicated:
                send = partial(self._replication.write, client, keys[0])
            with contextlib.suppress(KeyError, NoScriptError):
                return send("EVALSHA", self._digests[script], len(keys), *keys, *arguments)
            self._digests[script] = hashlib.sha1(script.encode()).hexdigest()
            return send("EVAL", script, len(keys), *keys, *arguments)


def _refuse_if_unfit(info: Mapping[str, Any], clustered: bool) -> None:
    if int(str(info["redis_version"]).partition(".")[0]) < 7:
        raise Invalid(f"Redis {info['redis_version']} is too old; use 7.0 or later")
    if "sentinel_masters" in info:
        raise Invalid("this is a Sentinel, so its URL must look like redis+sentinel://host/name")
    if info.get("cluster_enabled") and not clustered:
        raise Invalid("this Redis is a cluster, so its URL must start with redis+cluster://")
    policy = info.get("maxmemory_policy", "noeviction")
    if policy != "noeviction" and not policy.startswith("volatile-"):  # Streams have no TTL.
        raise Invalid(
            f"Redis may evict unlearned clicks: its maxmemory-policy is {policy}, "
            "and must be noeviction or volatile-*"
        )


class RedisLog:
    def __init__(self, backend: RedisBackend, prefix: str) -> None:
        self._backend, self._prefix = backend, prefix

    def append(self, stream: Stream, entries: Sequence[bytes]) -> None:
        if entries:
            keys = self._keys("state", *_with_sizes([stream]))
            replicated = stream != "impressions"  # Those are best effort.
            self._backend.run(scripts.APPEND, keys, *entries, replicated=replicated)

    def read(self, stream: Stream, after: Position, until: Position, count: int) -> list[Entry]:
        found = self._backend.range(self._prefix + stream, f"({_id(after)}", _id(until), count)
        if not found:
            return []
        numbers = map(int, b"-".join([entry[0] for entry in found]).split(b"-"))
        contents = [
            fields[1] if len(fields) == 2 and fields[0] == b"data" else _data_among(fields)
            for _, fields in found
        ]
        return list(zip(zip(numbers, numbers, strict=True), contents, strict=True))

    def trim(self, stream: Stream, before: Position) -> None:
        with self._backend.client() as client:
            client.xtrim(self._prefix + stream, minid=_id(before), approximate=False)

    def survey(self) -> Survey:
        keys = self._keys("state", "lease", "head", *_with_sizes(SURVEYED))
        deadline = time.monotonic() + _MEASURING_SECONDS
        while True:
            now, ahead, head, leased, unmeasured, streams = self._backend.run(scripts.SURVEY, keys)
            if not unmeasured or time.monotonic() > deadline:
                break
        extents = {
            stream: Extent(_position(last), added, size)
            for stream, (last, added, size) in zip(SURVEYED, streams, strict=True)
        }
        return Survey(int(now), head or None, bool(leased), extents, int(ahead), self._full())

    def lease(self, token: str, seconds: float) -> bool:
        keys = self._keys("state", "lease")
        return bool(self._backend.run(scripts.LEASE, keys, token, int(seconds * 1000)))

    def commit(
        self, token: str, parent: bytes | None, head: bytes, entries: Sequence[tuple[Stream, bytes]]
    ) -> Position:
        keys = self._keys("state", "lease", "head", *_with_sizes([one for one, _ in entries]))
        values = [parent or b"", head, *(data for _, data in entries)]
        if last := self._backend.run(scripts.COMMIT, keys, token, *values, replicated=True):
            return _position(last)
        raise Conflict("the commit was refused: the lease or the head has changed")

    def post_report(self, report: bytes) -> None:
        self._backend.run(scripts.POST, self._keys("report"), report)

    def report(self) -> bytes | None:
        return self._get("report")

    def claim(self) -> bytes | None:
        return self._get("claim")

    def swap_claim(self, old: bytes | None, new: bytes) -> bool:
        return bool(self._backend.run(scripts.SWAP, self._keys("claim"), old or b"", new))

    def clear(self) -> None:
        keys = self._keys("state", "lease", "head", "report", "claim", *_with_sizes(CLEARED))
        if not self._backend.run(scripts.CLEAR, keys, replicated=True):
            raise Conflict("a learner leads")

    def _full(self) -> str | None:
        """Appending nothing meets the same check of memory as any other append."""
        try:
            self._backend.run(scripts.APPEND_NOTHING, self._keys("state"))
        except LogFull as full:
            return str(full)
        return None

    def _get(self, name: str) -> bytes | None:
        with self._backend.client() as client:
            value: bytes | None = client.get(self._prefix + name)
        return value

    def _keys(self, *names: str) -> list[str]:
        return [self._prefix + name for name in names]


def _with_sizes(streams: Sequence[Stream]) -> list[str]:
    """Each stream, followed by its index of sizes. One that nobody surveys has none."""
    return [
        name
        for stream in streams
        for name in (stream, f"{stream}:sizes" if stream in SURVEYED else stream)
    ]


def _data_among(fields: list[bytes]) -> bytes:
    """A producer's entry may have other fields, or only those."""
    named = dict(zip(fields[::2], fields[1::2], strict=True))
    return named.get(b"data") or b"no field named data: %a" % named


def _id(position: Position) -> str:
    return f"{position[0]}-{position[1]}"


def _position(id_: bytes) -> Position:
    stamp, _, place = id_.partition(b"-")
    return int(stamp), int(place)
