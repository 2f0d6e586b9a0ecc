"""What a caller may ask of the planner."""

from dataclasses import dataclass, fields
from numbers import Integral

from codedcast.errors import InputError

SCHEMES = (
    *("auto", "nullspace", "tessellated", "unicast", "broadcast"),
    *("covered", "peeled", "braided", "banded", "clustered", "combined", "pooled"),
)


def is_count(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


def check_scheme(name: str) -> None:
    if name not in SCHEMES:
        raise InputError(f"scheme must be one of {', '.join(SCHEMES)}, not {name!r:.80}")


@dataclass(frozen=True)
class Limits:
    """What a plan may use. None is no limit."""

    capacity: int | None = None
    """M: the most subfunctions that one server computes."""

    fanout: int | None = None
    """Δ: the most users that one server reaches."""

    servers: int | None = None
    """N: the most servers."""

    def __post_init__(self) -> None:
        for limit in fields(self):
            value = getattr(self, limit.name)
            if value is None:
                continue
            if not is_count(value):
                raise InputError(f"{limit.name} must be a whole number from 1 up, not {value!r}")
            object.__setattr__(self, limit.name, int(value))
