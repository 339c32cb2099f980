"""The few things that the registry asks of a folder or a bucket."""

import contextlib
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal

import numpy as np
import obstore
from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import LocalStore, S3Store

from penchant.background import in_background
from penchant.errors import Conflict, Invalid, RegistryUnavailable
from penchant.pacing import slices, zeros

_RETRIES: Any = {"max_retries": 3, "retry_timeout": timedelta(seconds=10)}
# A large model may take minutes to arrive, but a silent server is given up on early.
_CLIENT_OPTIONS = {"timeout": "10m", "read_timeout": "30s", "allow_http": "false"}
_PROBE = ".create-only"
_CREATE_ATTEMPTS, _RESENDS = 5, 2
# While a process is stopping, a request to a bucket gets this long, and more for a large upload.
_LAST_SECONDS, _LEAST_BYTES_PER_SECOND = 3, 4 * 2**20
_stopping = threading.Event()


@contextlib.contextmanager
def stopping() -> Iterator[None]:
    """Within this, every store gives up for good on a bucket that leaves a request unanswered."""
    _stopping.set()
    try:
        yield
    finally:
        _stopping.clear()


class Store:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.location = os.fspath(location)
        self.folder: Path | None = None
        self._objects: LocalStore | S3Store
        self._probed = self._given_up = False
        if self.location.startswith("s3://"):
            if not re.fullmatch(r"s3://[\w.-]+(/[^@?#]*)?", self.location):
                raise Invalid(
                    "an S3 registry must look like s3://bucket/prefix; "
                    "keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                )
            with self._reaching():
                self._objects = open_bucket(self.location)
            self._prefix = ""
        elif "://" in self.location:
            scheme = self.location.partition("://")[0]
            raise Invalid(f"a registry is a folder or s3://bucket/prefix, not {scheme}://")
        else:
            # Rooted at the top, so that reading a registry does not create its folder.
            self.folder = Path(location).expanduser().resolve()
            self._objects = LocalStore()
            self._prefix = f"{self.folder}/"

    def read(self, path: str) -> bytes | None:
        content = self.view(path)
        return None if content is None else bytes(content)

    def view(self, path: str) -> memoryview | None:
        """A file's content without a copy, which for a large one would hold up every request."""
        with self._reaching(), contextlib.suppress(FileNotFoundError):
            if self.folder:
                return _read_in_slices(self.folder / path)
            return memoryview(self._call(lambda: obstore.get(self._objects, path).bytes()))
        return None

    def create(self, path: str, content: bytes) -> None:
        """Write a whole file, or raise `Conflict` if it exists."""
        if not (self.folder or self._probed):
            self._refuse_bucket_that_overwrites()
        for _ in range(_CREATE_ATTEMPTS):
            if self._create(path, content):
                return
            # A request whose reply was lost is sent again, and then meets its own file.
            found = None if self.folder else self.read(path)
            if found == content:
                return
            if self.folder or found is not None:
                raise Conflict("somebody else wrote to the registry first")
            # S3 also refuses while a rival's write is under way, and that one may yet fail.
        raise RegistryUnavailable(f"the registry at {self.location} will not create {path}")

    def write(self, path: str, content: bytes) -> None:
        with self._reaching():
            self._put(path, content, "overwrite")

    def folders(self, path: str) -> list[str]:
        place = (self._prefix + path) or None
        with self._reaching():
            listing = self._call(lambda: obstore.list_with_delimiter(self._objects, place))
        return sorted(prefix.rpartition("/")[2] for prefix in listing["common_prefixes"])

    def files(self, path: str) -> dict[str, datetime]:
        """Every file below `path`, by its path from there, with the time of its writing."""
        with self._reaching():
            found = self._call(lambda: obstore.list(self._objects, self._prefix + path).collect())
        return {item["path"].rpartition(f"{path}/")[2]: item["last_modified"] for item in found}

    def delete(self, path: str) -> None:
        with self._reaching(), contextlib.suppress(FileNotFoundError):
            self._call(lambda: obstore.delete(self._objects, self._prefix + path))
        if self.folder:
            with contextlib.suppress(OSError):  # It may hold other files.
                (self.folder / path).parent.rmdir()

    def _create(self, path: str, content: bytes) -> bool:
        """obstore never repeats this after a reset, and MinIO hangs up after each refusal."""
        for _ in range(0 if self.folder else _RESENDS):
            with contextlib.suppress(RegistryUnavailable):
                return self._create_once(path, content)
        return self._create_once(path, content)

    def _create_once(self, path: str, content: bytes) -> bool:
        with self._reaching(), contextlib.suppress(AlreadyExistsError):
            self._put(path, content, "create")
            return True
        return False

    def _put(self, path: str, content: bytes, mode: Literal["create", "overwrite"]) -> None:
        place = self._prefix + path
        self._call(lambda: obstore.put(self._objects, place, content, mode=mode), len(content))
        self._sync(path)

    def _call[ResultT](self, request: Callable[[], ResultT], size: int = 0) -> ResultT:
        """obstore cannot be interrupted, so a request to a bucket is made on another thread."""
        if self.folder:
            return request()
        deadline = time.monotonic() + _LAST_SECONDS + size / _LEAST_BYTES_PER_SECOND
        if not self._given_up:
            reply = in_background(request)
            while not self._given_up:
                if wait([reply], 0.1).done:
                    return reply.result()
                self._given_up |= _stopping.is_set() and time.monotonic() > deadline
        raise TimeoutError("it does not answer")

    def _refuse_bucket_that_overwrites(self) -> None:
        """Some stores that speak S3 ignore the condition, and racing writers would lose data."""
        if self._create(_PROBE, b"") and self._create(_PROBE, b""):
            raise Invalid(
                f"{self.location} cannot hold a registry: its server ignores If-None-Match"
            )
        self._probed = True

    def _sync(self, path: str) -> None:
        """The log is trimmed behind a checkpoint, so a checkpoint must survive a power cut."""
        if self.folder:
            for target in (Path(path), *Path(path).parents):  # Any of its folders may be new.
                descriptor = os.open(self.folder / target, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            raise RegistryUnavailable(
                f"cannot use the registry at {self.location}: {s3_reason(str(error))}"
            ) from None


def open_bucket(url: str) -> S3Store:
    return S3Store.from_url(url, retry_config=_RETRIES, client_options=_client_options())


def _read_in_slices(path: Path) -> memoryview:
    with path.open("rb") as file:
        content = zeros((os.fstat(file.fileno()).st_size,), np.uint8).data
        size = sum(file.readinto(content[some]) for some in slices(len(content), 1))
    return content[:size]


def _client_options() -> Any:
    """Once it is given any of these, obstore reads none of them from its variables."""
    return {
        name: os.environ.get(f"AWS_{name.upper()}", default)
        for name, default in _CLIENT_OPTIONS.items()
    }


def s3_reason(text: str) -> str:
    """The cause alone. The rest changes with each request, and may quote a session's token."""
    if refusal := re.search(r"<Code>(\w+)</Code>\s*<Message>([^<\\]*)", text):
        return f"{refusal[2].rstrip('.')} ({refusal[1]})"
    if "BadScheme" in text:
        return "its endpoint is not https; set AWS_ALLOW_HTTP=true if that is meant"
    line = text.partition("\n")[0]
    if failed := re.search(r"Error performing \w+ \w+://(?:[^/\s]*@)?([^/\s]+).*? - (.*)", line):
        cause = re.findall(r'message: "([^"]*)"', text)
        return f"{failed[1]}: {cause[-1] if cause else failed[2].partition('<')[0]}"
    return line
