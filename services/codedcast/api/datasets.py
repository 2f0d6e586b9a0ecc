"""Datasets in the API: what a request can say of their files, and those of an embedded cluster."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from codedcast.data.datasets import Dataset, check_dataset_name
from codedcast.data.library import Library
from codedcast.data.matrix import Demands
from codedcast.data.per_file import PerFile
from codedcast.errors import InputError
from codedcast.storage.datasets import DatasetSource


@dataclass(frozen=True, eq=False)
class DatasetOutline(Library):
    """Stands for a dataset's files in a request. With no values, even their number is unknown."""

    dataset: str = ""
    is_outline = True

    def take(self, wanted: Sequence[int]) -> "DatasetOutline":
        return DatasetOutline(wanted, super().take(wanted).names, dataset=self.dataset)


def outline(dataset: Dataset, demands: Demands | None, params: object) -> DatasetOutline:
    """The files that the job names: in the dataset itself, in its demands, or in its params."""
    entries = params.entries if isinstance(params, PerFile) else None
    names, count = dataset.files, demands.matrix.shape[1] if demands else 0
    if names is None and demands and demands.files is not None:
        names = tuple(map(str, demands.files))
        if entries and entries.names is None:
            raise InputError(
                "the demands choose a dataset's files by name, so give per_file a mapping by name"
            )
    elif names is None and entries:
        from natsort import natsorted

        names = entries.names and tuple(natsorted(entries.names))
        count = count or len(entries.values)
    return DatasetOutline(range(len(names) if names else count), names, dataset=dataset.name)


def open_parts(data: object) -> dict[str, list[DatasetSource]]:
    """The parts of each dataset that an embedded cluster offers."""
    if not isinstance(data, Mapping):
        raise InputError("data must map each dataset's name to a folder, a URL or a list of them")
    parts = {}
    for name, given in data.items():
        locations = given if isinstance(given, list | tuple) else [given]
        if not (locations and all(isinstance(it, str | os.PathLike) for it in locations)):
            raise InputError(f"dataset {name!r} must be a folder, a URL or a list of them")
        parts[check_dataset_name(name)] = list(map(DatasetSource, locations))
    return parts
