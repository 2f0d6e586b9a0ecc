"""How a receipt names the stripes that a receiver lacks."""

# No vector has this many elements.
_CODE_LENGTH = 1 << 40


def position(code: int, start: int) -> int:
    """One number for an element of a code's vector, as if all codes' vectors lay end to end."""
    return code * _CODE_LENGTH + start
