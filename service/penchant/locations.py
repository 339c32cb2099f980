"""A path that the user gives, which may be on S3: `s3://bucket/key`."""

import atexit
import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from penchant.errors import Invalid, Unavailable
from penchant.registry.store import open_bucket, s3_reason
from penchant.saving import whole_or_nothing

Location = str | os.PathLike[str]


def is_remote(location: Location) -> bool:
    return bool(re.match(r"\w[\w+.-]+://", os.fspath(location)))


def fetched(location: Location) -> Path:
    """The path itself, or that of a copy of the object, folder or glob, which lasts until exit."""
    if not is_remote(location):
        return Path(location)
    folder = Path(tempfile.mkdtemp(prefix="penchant-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with _bucket(location) as (bucket, key):
        fixed = re.sub(r"/?[^/]*[*?[].*", "", key)
        below = [item["path"] for item in obstore.list(bucket, fixed or None).collect()]
        if fixed != key:
            below = [one for one in below if fnmatchcase(one, f"{key}*".replace("**/", "*"))]
        for one in below or [key]:
            (folder / one).parent.mkdir(parents=True, exist_ok=True)
            with (folder / one).open("wb") as copy:
                copy.writelines(obstore.get(bucket, one))
    return folder / key


@contextlib.contextmanager
def writing(location: Location) -> Iterator[IO[bytes]]:
    """A file that appears whole, or not at all."""
    if not is_remote(location):
        with whole_or_nothing(Path(location)) as file:
            yield file
        return
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        with _bucket(location) as (bucket, key):
            obstore.put(bucket, key, file)


def check_remote(location: Location) -> tuple[str, str]:
    """The bucket's URL, and the key."""
    parts = re.fullmatch(r"(s3://[\w.-]+)(?:/(.*))?", os.fspath(location))
    if not parts or ".." in (key := (parts[2] or "").strip("/")).split("/"):
        raise Invalid(
            "a file is a local path or s3://bucket/key; "
            "keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    return parts[1], key


@contextlib.contextmanager
def _bucket(location: Location) -> Iterator[tuple[S3Store, str]]:
    url, key = check_remote(location)
    try:
        yield open_bucket(url), key
    except FileNotFoundError:
        raise Invalid(f"{location} does not exist") from None
    except (BaseError, OSError) as error:
        raise Unavailable(f"cannot use {location}: {s3_reason(str(error))}") from None
