"""Params that differ from file to file."""

from collections.abc import Sequence
from dataclasses import dataclass

from codedcast.data.library import Lazy, Library, load_library
from codedcast.data.names import FileFinder, listed
from codedcast.errors import InputError


@dataclass(frozen=True, eq=False)
class PerFile:
    """What `per_file` gives. It holds the caller's values, which are read at each submission."""

    entries: Library

    def for_files(self, files: Library, wanted: Sequence[int] | None) -> Library:
        """The entries for the `wanted` positions of the files, or for all the files."""
        entries, count = self.entries, len(files.values)
        positions = range(count) if wanted is None else wanted
        names = [files.names[at] if files.names else str(at) for at in positions]
        if entries.names is not None:
            position_of = {name: at for at, name in enumerate(entries.names)}
            if files.names and not position_of.keys() >= set(names):
                position_of = _by_other_spellings(entries.names, files.names) | position_of
                # The demands may spell a dataset's files in their own way, as `a.npy` for `a`.
                finder = FileFinder(entries.names)
                for name in set(names) - position_of.keys() if files.is_outline else ():
                    if len(fits := finder.fits(name)) == 1:
                        position_of[name] = fits[0]
            if missing := [name for name in names if name not in position_of]:
                hint = "" if files.names else "; the files have no names, so give a sequence"
                raise InputError(f"per_file has no entry for {listed(missing)}{hint}")
            positions = [position_of[name] for name in names]
        elif len(entries.values) != count:
            raise InputError(f"per_file has {len(entries.values):,} entries for {count:,} files")
        return Library(Lazy(entries.values.__getitem__, positions), tuple(names))


def _by_other_spellings(entries: Sequence[str], files: Sequence[str]) -> dict[str, int]:
    """Each file's entry, matched as weights are, where the two fit only each other."""
    finder = FileFinder(files)
    claims: dict[int, list[int]] = {}
    for at, entry in enumerate(entries):
        if len(fits := finder.fits(entry)) == 1:
            claims.setdefault(fits[0], []).append(at)
    return {files[file]: found[0] for file, found in claims.items() if len(found) == 1}


def per_file(values: object) -> PerFile:
    """As `params`, this gives each call its own file's entry as the second argument.

    `values` is a mapping by the files' names, or a sequence in the order of the files. Like files,
    it may also be an array, a table or a path.
    """
    try:
        return PerFile(load_library(values))
    except InputError as error:
        raise InputError(f"per_file takes the same forms as files: {error}") from error
