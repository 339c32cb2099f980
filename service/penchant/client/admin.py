"""A client's calls that change the release or the policy. They need an admin key."""

from datetime import datetime
from typing import Any

from penchant.client.exchange import Call, Steps, exchange, given, to_json
from penchant.errors import Unavailable

Reply = dict[str, Any]


class Admin:
    """Each change names the release that it is for, so a retry cannot make it twice.

    That is `if_release`, or else the current one. If it has been replaced, `Outdated` is raised.
    """

    _path: str
    _retries: int
    _unconfirmed: tuple[Call, int] | None = None  # A change that failed, and its release.

    def _release(self) -> Steps[Reply]:
        """The current release. Its `number` is what `if_release` takes."""
        return exchange(Call("GET", f"{self._path}/release"), Reply, self._retries)

    def _promote(
        self,
        version: int,
        *,
        force: bool = False,
        fresh: bool = False,
        if_release: int | None = None,
    ) -> Steps[Reply]:
        """Release a version. One that has served or been tried keeps what it learned."""
        body = given(version=version, force=force, fresh=fresh)
        return self._change("POST", "promote", body, if_release)

    def _rollback(
        self, to: datetime | None = None, *, force: bool = False, if_release: int | None = None
    ) -> Steps[Reply]:
        """Withdraw a canary, or undo the last promotion, or return to the weights of a time."""
        body = given(to=to and to.isoformat(), force=force)
        return self._change("POST", "rollback", body, if_release)

    def _start_canary(
        self,
        version: int,
        share: float,
        *,
        force: bool = False,
        fresh: bool = False,
        if_release: int | None = None,
    ) -> Steps[Reply]:
        """Give a version a share of the traffic, or 0 as a shadow."""
        body = given(version=version, share=share, force=force, fresh=fresh)
        return self._change("PUT", "canary", body, if_release)

    def _stop_canary(self, *, if_release: int | None = None) -> Steps[Reply]:
        """End the trial."""
        return self._change("DELETE", "canary", None, if_release)

    def _change_policy(self, /, *, if_release: int | None = None, **changes: Any) -> Steps[Reply]:
        """Set the policy's fields that are given, and return the policy."""
        return self._change("PATCH", "policy", changes, if_release)

    def _change(self, method: str, route: str, body: Any, seen: int | None) -> Steps[Reply]:
        call = Call(method, f"{self._path}/{route}", None if body is None else to_json(body))
        if seen is None and self._unconfirmed and self._unconfirmed[0] == call:
            seen = self._unconfirmed[1]  # The caller is trying again, and it may have been made.
        if seen is None:
            seen = (yield from self._release())["number"]
        self._unconfirmed = None
        try:
            conditional = call._replace(headers=(("if-match", f'"{seen}"'),))
            return (yield from exchange(conditional, Reply, self._retries))
        except Unavailable:
            self._unconfirmed = call, seen
            raise
