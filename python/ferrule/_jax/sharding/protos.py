"""As much of protobuf's wire format as it takes to add to one of XLA's modules."""

from collections.abc import Iterator

Value = int | bytes

_NUMBER, _BYTES = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class Message:
    """Its fields by number. One that is left alone keeps its bytes."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._fields = list(_fields(data))

    def parts(self, number: int) -> list[bytes]:
        return [v for n, v, _ in self._fields if n == number and isinstance(v, bytes)]

    def messages(self, number: int) -> list["Message"]:
        return list(map(Message, self.parts(number)))

    def text(self, number: int) -> bytes:
        return next(reversed(self.parts(number)), b"")

    def numbers(self, number: int) -> list[int]:
        values = (value for n, value, _ in self._fields if n == number)
        return [x for v in values for x in ([v] if isinstance(v, int) else _unpacked(v))]

    def number(self, number: int) -> int:
        return next(reversed(self.numbers(number)), 0)

    def replacing(self, number: int, *values: Value) -> bytes:
        others = b"".join(raw for n, _, raw in self._fields if n != number)
        return others + encode(*((number, value) for value in values))


def encode(*fields: tuple[int, Value]) -> bytes:
    return b"".join(
        _varint(number << 3 | _NUMBER) + _varint(value)
        if isinstance(value, int)
        else _varint(number << 3 | _BYTES) + _varint(len(value)) + value
        for number, value in fields
    )


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] >= 128:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1


def _unpacked(data: bytes) -> Iterator[int]:
    at = 0
    while at < len(data):
        value, at = _read_varint(data, at)
        yield value


def _fields(data: bytes) -> Iterator[tuple[int, Value, bytes]]:
    """The number, the value and all the bytes of each."""
    start = 0
    while start < len(data):
        key, at = _read_varint(data, start)
        value: Value
        if key & 7 == _NUMBER:
            value, end = _read_varint(data, at)
        else:
            size, at = _read_varint(data, at) if key & 7 == _BYTES else (_FIXED_SIZES[key & 7], at)
            value, end = data[at : at + size], at + size
        yield key >> 3, value, data[start:end]
        start = end
