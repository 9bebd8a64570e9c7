"""How an import fails."""

from collections.abc import Iterator
from contextlib import contextmanager

MAX_BYTES = 32 << 30


class ModelError(Exception):
    """The model can't be imported. The message says why."""


class UnsupportedError(Exception):
    """Tenon can't do this use of an op."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise UnsupportedError(complaint)


def printable(text: object, limit: int = 300) -> str:
    """Text from a model, on one line and with nothing that a terminal would act on."""
    return "".join(each if each.isprintable() else " " for each in str(text).strip()[:limit])


class Failures:
    """Collects the ops that can't be imported, so that one message lists them all."""

    MOST_PLACES = 12

    def __init__(self) -> None:
        self.places: dict[str, dict[str, None]] = {}

    @contextmanager
    def noting(self, op: str, place: str) -> Iterator[None]:
        try:
            yield
        except UnsupportedError as cause:
            self.add(op, place, str(cause))
        except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as cause:
            self.add(op, place, f"its operands aren't understood: {cause!r}")

    def add(self, op: str, place: str, reason: str = "") -> None:
        heading = printable(op) + (f" ({printable(reason)})" if reason else "")
        self.places.setdefault(heading, {})[printable(place) or "the model itself"] = None

    def check(self) -> None:
        lines = []
        for heading, places in self.places.items():
            more = len(places) - self.MOST_PLACES
            listed = ", ".join(list(places)[: self.MOST_PLACES]) + (f" and {more} more" if more > 0 else "")
            lines.append(f"\n  {heading}, in {listed}")
        if lines:
            raise ModelError("these ops are not supported:" + "".join(lines))
