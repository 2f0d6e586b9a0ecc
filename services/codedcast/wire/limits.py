"""How large a job may be. A client checks before it sends, and the master again."""

import math

from codedcast.data.names import MAX_NAMES
from codedcast.errors import InputError, JobError
from codedcast.wire import pb
from codedcast.wire.addresses import check_job_id

MOST_FILES = MOST_HOSTED_USERS = MAX_NAMES
MOST_USER_SERVICES = 20_000
MOST_ACTIVE_JOBS = 10_000


def check_count(count: int, most: int, what: str) -> None:
    if not 1 <= count <= most:
        raise InputError(f"a job must have from 1 to {most:,} {what}, not {count:,}")


def check_room_for_job(active: int) -> None:
    if active >= MOST_ACTIVE_JOBS:
        raise JobError(f"the master is at its limit of {MOST_ACTIVE_JOBS:,} active jobs")


def count_files(spec: pb.Open) -> int:
    return spec.linear.bundling.files or len(spec.files) or len(spec.dataset_keys)


def check_open(spec: pb.Open) -> None:
    check_job_id(spec.job)
    if spec.dataset_keys or not spec.dataset:  # Until then, only a dataset's holders know them.
        _check_files(spec)
    if spec.linear.users:
        check_count(len(spec.linear.users), MOST_USER_SERVICES, "user services")
    elif spec.HasField("linear"):
        check_count(spec.linear.demands.rows, MOST_HOSTED_USERS, "users")


def _check_files(spec: pb.Open) -> None:
    files, per_bundle = count_files(spec), spec.linear.bundling.files_per_bundle or 1
    check_count(files, MOST_FILES, "files")
    if len(spec.files or spec.dataset_keys) != math.ceil(files / per_bundle):
        raise InputError("the bundles do not hold the job's files")
    if len(spec.file_names) not in (0, files):
        raise InputError("every file must have a name, or none")
    if spec.file_params and (spec.params or len(spec.file_params) != files):
        raise InputError("every file must have its own params, or none")
