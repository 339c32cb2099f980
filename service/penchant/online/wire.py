"""Penchant's private records in the log: MessagePack, after a byte that numbers the format."""

import msgspec

from penchant.errors import NewerFormat, Unreadable

FORMAT = 2
_FIRST_PRINTABLE = 32  # Stray text is damage, not a format to wait for.


def seal(record: msgspec.Struct) -> bytes:
    return bytes([FORMAT]) + msgspec.msgpack.encode(record)


def unseal[RecordT](content: bytes, record: type[RecordT]) -> RecordT:
    if FORMAT < content[0] < _FIRST_PRINTABLE:
        raise NewerFormat(f"the log holds format {content[0]}; this Penchant reads up to {FORMAT}")
    try:
        return msgspec.msgpack.decode(memoryview(content)[1:], type=record)
    except msgspec.DecodeError as error:
        raise Unreadable(f"a {record.__name__} record in the log is damaged: {error}") from None
