"""Turn a function's output into one flat vector and a structure, and a summed vector back.

An output is a tree of dicts, lists and tuples. What stands at the end of a path is a *member*:
an array, a tensor or a labelled table. A member has one or more *leaves*, such as a table's
columns. Each leaf has its own dtype, and the promised error holds for it by its own size.

Members and labels lie in the vector in sorted order, so workers agree on it without talking.
"""

from codedcast.data.trees.flattening import Flattener, MustWidenError
from codedcast.data.trees.forms import Forms, unpack_forms
from codedcast.data.trees.kinds import is_plain
from codedcast.data.trees.members import MismatchError
from codedcast.data.trees.structure import Structure, compacted, expanded, rebuild

__all__ = [
    "Flattener",
    "Forms",
    "MismatchError",
    "MustWidenError",
    "Structure",
    "compacted",
    "expanded",
    "is_plain",
    "rebuild",
    "unpack_forms",
]
