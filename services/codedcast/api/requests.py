"""Turn a caller's arguments into a job to open, refusing bad ones before anything is sent."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from codedcast.api.datasets import DatasetOutline, outline
from codedcast.api.files import one_by_one, to_blobs
from codedcast.data.alignment import files_for, join_spellings
from codedcast.data.datasets import NEEDS_FUNCTION, Dataset
from codedcast.data.demands import load_demands
from codedcast.data.library import Library, load_library
from codedcast.data.names import at_most
from codedcast.data.per_file import PerFile
from codedcast.errors import InputError
from codedcast.fields import REAL, Field, field_of, parse_field
from codedcast.options import (
    JobOptions,
    MapReduceOptions,
    OpenOptions,
    SubmitOptions,
    SumOptions,
)
from codedcast.planning.limits import check_scheme
from codedcast.planning.plan import Plan
from codedcast.planning.shuffle import SHUFFLE_SCHEMES, Layout
from codedcast.planning.validation import checked_plan
from codedcast.storage.plans import load_plan, plan_to_bytes
from codedcast.tasks.keyed import join_partitions
from codedcast.wire import pb, values
from codedcast.wire.addresses import escape, fresh_job_id
from codedcast.wire.arrays import pack_outline, raw_bytes
from codedcast.wire.blobs import Streamed, content_key, key_of
from codedcast.wire.limits import MOST_USER_SERVICES, check_open
from codedcast.wire.loans import Loan, lend
from codedcast.wire.packet import Buffer
from codedcast.wire.problems import without_surrogates

_LIMITS = "capacity", "fanout", "servers"


@dataclass
class Request:
    """One job as the client machine takes it, from `submit` until the job has ended."""

    spec: pb.Open
    blobs: dict[bytes, Buffer | Streamed]
    weights: Buffer = b""
    assemble: Callable[[dict[int, Any]], dict[Any, Any]] = dict
    """Gives the results their names."""
    users: Sequence[Any] = ()
    """The names of the users whose results come back to this client."""

    def lend_files(self) -> list[Loan]:
        """Send tickets for the files that stay on disk. Keep the loans until the job has ended."""
        loans = {key: lend(it) for key, it in self.blobs.items() if isinstance(it, Streamed)}
        if loans:
            renamed = {key: content_key(loan.ticket) for key, loan in loans.items()}
            self.spec.files[:] = [renamed.get(key, key) for key in self.spec.files]
            self.blobs |= {renamed[key]: loan.ticket for key, loan in loans.items()}
        return list(loans.values())


def _copy_options(options: JobOptions, message: pb.Open | pb.Linear) -> None:
    """Set each of the message's fields of numbers or text from the option of the same name."""
    for name, value in options.items():
        field = message.DESCRIPTOR.fields_by_name.get(name)
        if field and value is not None and field.type != field.TYPE_BYTES and name != "field":
            setattr(message, name, without_surrogates(value) if isinstance(value, str) else value)


def _load(files: object, params: object = None) -> Library:
    return outline(files, None, params) if isinstance(files, Dataset) else load_library(files)


def _blobs(library: Library, **how: bool) -> tuple[Sequence[Buffer | Streamed], int]:
    return ((), 0) if isinstance(library, DatasetOutline) else to_blobs(library, **how)


def _request(library: Library, blobs: Sequence[Buffer | Streamed], options: JobOptions) -> Request:
    keys = list(map(key_of, blobs))
    spec = pb.Open(job=fresh_job_id(), files=keys)
    _copy_options(options, spec)
    spec.dataset = library.dataset if isinstance(library, DatasetOutline) else ""
    spec.file_names.extend(map(without_surrogates, library.names or ()))
    return Request(spec, dict(zip(keys, blobs, strict=True)))


def _linear_request(
    library: Library,
    wanted: Sequence[int] | None,
    field: Field,
    has_function: bool,
    options: SumOptions,
) -> Request:
    """`wanted` has the positions of the job's files in the library, unless it takes them all."""
    check_scheme(options["scheme"])
    params = options["params"]
    if params is not None and not has_function:
        raise InputError("params are passed to the job's function, but it has none")
    if options["tolerance"] is not None and field is not REAL:
        raise InputError(f"tolerance rounds floats, but the field {field.name} is exact")
    entries = params.for_files(library, wanted) if isinstance(params, PerFile) else None
    library = library if wanted is None else library.take(wanted)
    if isinstance(library, DatasetOutline) and not has_function:
        raise InputError(NEEDS_FUNCTION)
    padded = not has_function and field.order == 256
    # Each file's own params or cached output needs a key for that file alone.
    bundled = not (entries or options["cache"])
    blobs, per_bundle = _blobs(library, bundled=bundled, padded=padded)
    request = _request(library, blobs, options)
    if entries:
        for blob in one_by_one(entries, "the params of file"):
            request.spec.file_params.append(key := content_key(blob))
            request.blobs[key] = blob
    elif params is not None:
        request.spec.params = content_key(blob := values.encode(params))
        request.blobs[request.spec.params] = blob
    linear = request.spec.linear
    _copy_options(options, linear)
    linear.field = field.name
    if per_bundle:
        linear.bundling.files, linear.bundling.files_per_bundle = len(library.values), per_bundle
    return request


def _default_field(field: object, library: Library) -> object:
    at_hand = not (library.paths or isinstance(library, DatasetOutline))
    return field_of(library.values[0]) if field is None and at_hand else field


def hosted_request(
    demands: object, files: object, has_function: bool, options: SubmitOptions
) -> Request:
    field, plan = options["field"], options["plan"]
    library = _load(files)
    if plan is not None:
        if any(map(options.get, _LIMITS)) or options["scheme"] != "auto":
            raise InputError("a plan fixes the limits and the scheme, so give one or the others")
        if not isinstance(plan, Plan | str | os.PathLike):
            raise InputError(f"plan must be a Plan or a path, not a {type(plan).__name__}")
        plan = plan if isinstance(plan, Plan) else load_plan(plan)
        field = field or plan.field
    table = options["long"], options["skip_rows"], options["sheet"]
    loaded = load_demands(demands, _default_field(field, library), *table)
    if isinstance(files, Dataset):
        library = outline(files, loaded, options["params"])
    library = library.named_by(loaded.files)
    loaded = join_spellings(loaded, library.names)
    # Files take the demands' order, so that a job's plan is the one that `plan` shows.
    wanted = files_for(loaded, library.names, len(library.values))
    request = _linear_request(library, wanted, loaded.field, has_function, options)
    request.spec.linear.demands.CopyFrom(pack_outline(loaded.matrix))
    request.weights = raw_bytes(loaded.matrix.data)
    if plan is not None:
        checked_plan(plan, loaded.matrix, loaded.field)
        request.spec.linear.plan = plan_to_bytes(plan)
    check_open(request.spec)
    users = request.users = loaded.users or range(loaded.matrix.shape[0])
    request.assemble = lambda results: {users[row]: results[row] for row in sorted(results)}
    return request


def invited_request(
    users: Iterable[str], files: object, has_function: bool, options: OpenOptions
) -> Request:
    if not isinstance(users, Iterable):
        raise InputError(f"give the users' names, not {users!r:.80}")
    given = [users] if isinstance(users, str) else users
    names = list(map(str, at_most(given, MOST_USER_SERVICES, "user services")))
    if not names or len(set(map(escape, names))) < len(names):
        raise InputError("name at least one user, and each only once")
    library = _load(files, options["params"])
    library.check_rows_are_files()
    field = parse_field(_default_field(options["field"], library))
    request = _linear_request(library, None, field, has_function, options)
    request.spec.linear.users.extend(names)
    check_open(request.spec)
    return request


def mapreduce_request(files: object, options: MapReduceOptions) -> Request:
    scheme, nodes, keyed = options["scheme"], options["nodes"], options["by_key"]
    redundancy = options["redundancy"] or 1
    layout = Layout(nodes, options["partitions"] or nodes, redundancy, options["replicas"])
    if scheme not in SHUFFLE_SCHEMES:
        raise InputError(f"scheme must be one of {', '.join(SHUFFLE_SCHEMES)}, not {scheme!r}")
    library = _load(files)
    layout.check(len(library.values))
    request = _request(library, _blobs(library, bundled=False)[0], options)
    request.spec.mapreduce.CopyFrom(pb.MapReduce(**vars(layout), keyed=keyed))
    request.spec.mapreduce.redundancy = options["redundancy"] or 0  # The master chooses.
    check_open(request.spec)

    def assemble(blobs: dict[int, Any]) -> dict[Any, Any]:
        results = {partition: values.decode(blobs.pop(partition)) for partition in list(blobs)}
        return join_partitions(results.values()) if keyed else results

    request.assemble = assemble
    return request
