from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Vector(_message.Message):
    __slots__ = ("dtype", "data")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    dtype: str
    data: bytes
    def __init__(self, dtype: _Optional[str] = ..., data: _Optional[bytes] = ...) -> None: ...

class Matrix(_message.Message):
    __slots__ = ("rows", "columns", "values", "offsets", "indices")
    ROWS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    OFFSETS_FIELD_NUMBER: _ClassVar[int]
    INDICES_FIELD_NUMBER: _ClassVar[int]
    rows: int
    columns: int
    values: Vector
    offsets: Vector
    indices: Vector
    def __init__(self, rows: _Optional[int] = ..., columns: _Optional[int] = ..., values: _Optional[_Union[Vector, _Mapping]] = ..., offsets: _Optional[_Union[Vector, _Mapping]] = ..., indices: _Optional[_Union[Vector, _Mapping]] = ...) -> None: ...

class Function(_message.Message):
    __slots__ = ("name", "version", "seed")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: str
    seed: bytes
    def __init__(self, name: _Optional[str] = ..., version: _Optional[str] = ..., seed: _Optional[bytes] = ...) -> None: ...

class Audience(_message.Message):
    __slots__ = ("addresses",)
    ADDRESSES_FIELD_NUMBER: _ClassVar[int]
    addresses: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, addresses: _Optional[_Iterable[str]] = ...) -> None: ...

class Counts(_message.Message):
    __slots__ = ("transmissions", "retransmissions", "transmitted_bytes", "deliveries", "delivered_bytes", "evaluations", "file_bytes")
    TRANSMISSIONS_FIELD_NUMBER: _ClassVar[int]
    RETRANSMISSIONS_FIELD_NUMBER: _ClassVar[int]
    TRANSMITTED_BYTES_FIELD_NUMBER: _ClassVar[int]
    DELIVERIES_FIELD_NUMBER: _ClassVar[int]
    DELIVERED_BYTES_FIELD_NUMBER: _ClassVar[int]
    EVALUATIONS_FIELD_NUMBER: _ClassVar[int]
    FILE_BYTES_FIELD_NUMBER: _ClassVar[int]
    transmissions: int
    retransmissions: int
    transmitted_bytes: int
    deliveries: int
    delivered_bytes: int
    evaluations: int
    file_bytes: int
    def __init__(self, transmissions: _Optional[int] = ..., retransmissions: _Optional[int] = ..., transmitted_bytes: _Optional[int] = ..., deliveries: _Optional[int] = ..., delivered_bytes: _Optional[int] = ..., evaluations: _Optional[int] = ..., file_bytes: _Optional[int] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ("scheme", "rate", "reason", "alternatives", "servers", "workers", "counts", "seconds", "intermediate_bytes", "padding_bytes", "uncoded_bytes", "shares", "declined", "versions", "dataset_digest")
    class AlternativesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class SharesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: WorkerShare
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[WorkerShare, _Mapping]] = ...) -> None: ...
    SCHEME_FIELD_NUMBER: _ClassVar[int]
    RATE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    ALTERNATIVES_FIELD_NUMBER: _ClassVar[int]
    SERVERS_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    INTERMEDIATE_BYTES_FIELD_NUMBER: _ClassVar[int]
    PADDING_BYTES_FIELD_NUMBER: _ClassVar[int]
    UNCODED_BYTES_FIELD_NUMBER: _ClassVar[int]
    SHARES_FIELD_NUMBER: _ClassVar[int]
    DECLINED_FIELD_NUMBER: _ClassVar[int]
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    DATASET_DIGEST_FIELD_NUMBER: _ClassVar[int]
    scheme: str
    rate: int
    reason: str
    alternatives: _containers.ScalarMap[str, int]
    servers: int
    workers: int
    counts: Counts
    seconds: float
    intermediate_bytes: int
    padding_bytes: int
    uncoded_bytes: int
    shares: _containers.MessageMap[str, WorkerShare]
    declined: _containers.RepeatedScalarFieldContainer[str]
    versions: _containers.RepeatedScalarFieldContainer[str]
    dataset_digest: bytes
    def __init__(self, scheme: _Optional[str] = ..., rate: _Optional[int] = ..., reason: _Optional[str] = ..., alternatives: _Optional[_Mapping[str, int]] = ..., servers: _Optional[int] = ..., workers: _Optional[int] = ..., counts: _Optional[_Union[Counts, _Mapping]] = ..., seconds: _Optional[float] = ..., intermediate_bytes: _Optional[int] = ..., padding_bytes: _Optional[int] = ..., uncoded_bytes: _Optional[int] = ..., shares: _Optional[_Mapping[str, WorkerShare]] = ..., declined: _Optional[_Iterable[str]] = ..., versions: _Optional[_Iterable[str]] = ..., dataset_digest: _Optional[bytes] = ...) -> None: ...

class WorkerShare(_message.Message):
    __slots__ = ("evaluations", "transmitted_bytes", "seconds")
    EVALUATIONS_FIELD_NUMBER: _ClassVar[int]
    TRANSMITTED_BYTES_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    evaluations: int
    transmitted_bytes: int
    seconds: float
    def __init__(self, evaluations: _Optional[int] = ..., transmitted_bytes: _Optional[int] = ..., seconds: _Optional[float] = ...) -> None: ...

class Problem(_message.Message):
    __slots__ = ("kind", "text", "file_name", "file_index", "disclosure")
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FAILED: _ClassVar[Problem.Kind]
        BAD_INPUT: _ClassVar[Problem.Kind]
        CANCELLED: _ClassVar[Problem.Kind]
        TIMED_OUT: _ClassVar[Problem.Kind]
        WORKER_FAULT: _ClassVar[Problem.Kind]
    FAILED: Problem.Kind
    BAD_INPUT: Problem.Kind
    CANCELLED: Problem.Kind
    TIMED_OUT: Problem.Kind
    WORKER_FAULT: Problem.Kind
    class Disclosure(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ALL: _ClassVar[Problem.Disclosure]
        NOT_WHOSE: _ClassVar[Problem.Disclosure]
        NOTHING: _ClassVar[Problem.Disclosure]
    ALL: Problem.Disclosure
    NOT_WHOSE: Problem.Disclosure
    NOTHING: Problem.Disclosure
    KIND_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    FILE_NAME_FIELD_NUMBER: _ClassVar[int]
    FILE_INDEX_FIELD_NUMBER: _ClassVar[int]
    DISCLOSURE_FIELD_NUMBER: _ClassVar[int]
    kind: Problem.Kind
    text: str
    file_name: str
    file_index: int
    disclosure: Problem.Disclosure
    def __init__(self, kind: _Optional[_Union[Problem.Kind, str]] = ..., text: _Optional[str] = ..., file_name: _Optional[str] = ..., file_index: _Optional[int] = ..., disclosure: _Optional[_Union[Problem.Disclosure, str]] = ...) -> None: ...

class Fragment(_message.Message):
    __slots__ = ("index", "count", "message")
    INDEX_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    index: int
    count: int
    message: int
    def __init__(self, index: _Optional[int] = ..., count: _Optional[int] = ..., message: _Optional[int] = ...) -> None: ...

class Pieces(_message.Message):
    __slots__ = ("keys", "sizes", "offset", "job", "transmissions", "digests")
    KEYS_FIELD_NUMBER: _ClassVar[int]
    SIZES_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    TRANSMISSIONS_FIELD_NUMBER: _ClassVar[int]
    DIGESTS_FIELD_NUMBER: _ClassVar[int]
    keys: _containers.RepeatedScalarFieldContainer[bytes]
    sizes: _containers.RepeatedScalarFieldContainer[int]
    offset: int
    job: str
    transmissions: _containers.RepeatedScalarFieldContainer[int]
    digests: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, keys: _Optional[_Iterable[bytes]] = ..., sizes: _Optional[_Iterable[int]] = ..., offset: _Optional[int] = ..., job: _Optional[str] = ..., transmissions: _Optional[_Iterable[int]] = ..., digests: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Need(_message.Message):
    __slots__ = ("job", "task", "serial", "keys", "lost")
    JOB_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    LOST_FIELD_NUMBER: _ClassVar[int]
    job: str
    task: int
    serial: int
    keys: _containers.RepeatedScalarFieldContainer[bytes]
    lost: bool
    def __init__(self, job: _Optional[str] = ..., task: _Optional[int] = ..., serial: _Optional[int] = ..., keys: _Optional[_Iterable[bytes]] = ..., lost: bool = ...) -> None: ...

class Open(_message.Message):
    __slots__ = ("job", "serial", "functions", "files", "file_names", "params", "scheme", "timeout", "deadline", "linear", "mapreduce", "resumed", "label", "dataset", "dataset_keys", "dataset_digest", "file_params")
    JOB_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    FUNCTIONS_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    FILE_NAMES_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    SCHEME_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    LINEAR_FIELD_NUMBER: _ClassVar[int]
    MAPREDUCE_FIELD_NUMBER: _ClassVar[int]
    RESUMED_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    DATASET_KEYS_FIELD_NUMBER: _ClassVar[int]
    DATASET_DIGEST_FIELD_NUMBER: _ClassVar[int]
    FILE_PARAMS_FIELD_NUMBER: _ClassVar[int]
    job: str
    serial: int
    functions: _containers.RepeatedCompositeFieldContainer[Function]
    files: _containers.RepeatedScalarFieldContainer[bytes]
    file_names: _containers.RepeatedScalarFieldContainer[str]
    params: bytes
    scheme: str
    timeout: float
    deadline: float
    linear: Linear
    mapreduce: MapReduce
    resumed: bool
    label: str
    dataset: str
    dataset_keys: _containers.RepeatedScalarFieldContainer[bytes]
    dataset_digest: bytes
    file_params: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, job: _Optional[str] = ..., serial: _Optional[int] = ..., functions: _Optional[_Iterable[_Union[Function, _Mapping]]] = ..., files: _Optional[_Iterable[bytes]] = ..., file_names: _Optional[_Iterable[str]] = ..., params: _Optional[bytes] = ..., scheme: _Optional[str] = ..., timeout: _Optional[float] = ..., deadline: _Optional[float] = ..., linear: _Optional[_Union[Linear, _Mapping]] = ..., mapreduce: _Optional[_Union[MapReduce, _Mapping]] = ..., resumed: bool = ..., label: _Optional[str] = ..., dataset: _Optional[str] = ..., dataset_keys: _Optional[_Iterable[bytes]] = ..., dataset_digest: _Optional[bytes] = ..., file_params: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Linear(_message.Message):
    __slots__ = ("field", "capacity", "fanout", "servers", "users", "demands", "plan", "bundling", "tolerance", "cache", "keep_going")
    FIELD_FIELD_NUMBER: _ClassVar[int]
    CAPACITY_FIELD_NUMBER: _ClassVar[int]
    FANOUT_FIELD_NUMBER: _ClassVar[int]
    SERVERS_FIELD_NUMBER: _ClassVar[int]
    USERS_FIELD_NUMBER: _ClassVar[int]
    DEMANDS_FIELD_NUMBER: _ClassVar[int]
    PLAN_FIELD_NUMBER: _ClassVar[int]
    BUNDLING_FIELD_NUMBER: _ClassVar[int]
    TOLERANCE_FIELD_NUMBER: _ClassVar[int]
    CACHE_FIELD_NUMBER: _ClassVar[int]
    KEEP_GOING_FIELD_NUMBER: _ClassVar[int]
    field: str
    capacity: int
    fanout: int
    servers: int
    users: _containers.RepeatedScalarFieldContainer[str]
    demands: Matrix
    plan: bytes
    bundling: Bundling
    tolerance: float
    cache: bool
    keep_going: bool
    def __init__(self, field: _Optional[str] = ..., capacity: _Optional[int] = ..., fanout: _Optional[int] = ..., servers: _Optional[int] = ..., users: _Optional[_Iterable[str]] = ..., demands: _Optional[_Union[Matrix, _Mapping]] = ..., plan: _Optional[bytes] = ..., bundling: _Optional[_Union[Bundling, _Mapping]] = ..., tolerance: _Optional[float] = ..., cache: bool = ..., keep_going: bool = ...) -> None: ...

class Bundling(_message.Message):
    __slots__ = ("files", "files_per_bundle")
    FILES_FIELD_NUMBER: _ClassVar[int]
    FILES_PER_BUNDLE_FIELD_NUMBER: _ClassVar[int]
    files: int
    files_per_bundle: int
    def __init__(self, files: _Optional[int] = ..., files_per_bundle: _Optional[int] = ...) -> None: ...

class MapReduce(_message.Message):
    __slots__ = ("nodes", "partitions", "redundancy", "replicas", "keyed")
    NODES_FIELD_NUMBER: _ClassVar[int]
    PARTITIONS_FIELD_NUMBER: _ClassVar[int]
    REDUNDANCY_FIELD_NUMBER: _ClassVar[int]
    REPLICAS_FIELD_NUMBER: _ClassVar[int]
    KEYED_FIELD_NUMBER: _ClassVar[int]
    nodes: int
    partitions: int
    redundancy: int
    replicas: int
    keyed: bool
    def __init__(self, nodes: _Optional[int] = ..., partitions: _Optional[int] = ..., redundancy: _Optional[int] = ..., replicas: _Optional[int] = ..., keyed: bool = ...) -> None: ...

class Query(_message.Message):
    __slots__ = ("jobs",)
    JOBS_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, jobs: _Optional[_Iterable[str]] = ...) -> None: ...

class Cancel(_message.Message):
    __slots__ = ("job", "opening", "problem")
    JOB_FIELD_NUMBER: _ClassVar[int]
    OPENING_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    job: str
    opening: bool
    problem: Problem
    def __init__(self, job: _Optional[str] = ..., opening: bool = ..., problem: _Optional[_Union[Problem, _Mapping]] = ...) -> None: ...

class Status(_message.Message):
    __slots__ = ("job", "state", "waiting_for", "problem", "report", "evaluated", "to_evaluate", "function", "failed_users", "listing", "busy_workers", "silent_workers")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        UNKNOWN: _ClassVar[Status.State]
        WAITING: _ClassVar[Status.State]
        RUNNING: _ClassVar[Status.State]
        DONE: _ClassVar[Status.State]
        FAILED: _ClassVar[Status.State]
        CANCELLED: _ClassVar[Status.State]
    UNKNOWN: Status.State
    WAITING: Status.State
    RUNNING: Status.State
    DONE: Status.State
    FAILED: Status.State
    CANCELLED: Status.State
    JOB_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    WAITING_FOR_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    EVALUATED_FIELD_NUMBER: _ClassVar[int]
    TO_EVALUATE_FIELD_NUMBER: _ClassVar[int]
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    FAILED_USERS_FIELD_NUMBER: _ClassVar[int]
    LISTING_FIELD_NUMBER: _ClassVar[int]
    BUSY_WORKERS_FIELD_NUMBER: _ClassVar[int]
    SILENT_WORKERS_FIELD_NUMBER: _ClassVar[int]
    job: str
    state: Status.State
    waiting_for: _containers.RepeatedScalarFieldContainer[str]
    problem: Problem
    report: Report
    evaluated: int
    to_evaluate: int
    function: str
    failed_users: _containers.RepeatedScalarFieldContainer[str]
    listing: bool
    busy_workers: _containers.RepeatedScalarFieldContainer[str]
    silent_workers: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, job: _Optional[str] = ..., state: _Optional[_Union[Status.State, str]] = ..., waiting_for: _Optional[_Iterable[str]] = ..., problem: _Optional[_Union[Problem, _Mapping]] = ..., report: _Optional[_Union[Report, _Mapping]] = ..., evaluated: _Optional[int] = ..., to_evaluate: _Optional[int] = ..., function: _Optional[str] = ..., failed_users: _Optional[_Iterable[str]] = ..., listing: bool = ..., busy_workers: _Optional[_Iterable[str]] = ..., silent_workers: _Optional[_Iterable[str]] = ...) -> None: ...

class Overview(_message.Message):
    __slots__ = ("release", "workers", "jobs", "mismatches", "members")
    class Worker(_message.Message):
        __slots__ = ("name", "release", "functions", "datasets")
        NAME_FIELD_NUMBER: _ClassVar[int]
        RELEASE_FIELD_NUMBER: _ClassVar[int]
        FUNCTIONS_FIELD_NUMBER: _ClassVar[int]
        DATASETS_FIELD_NUMBER: _ClassVar[int]
        name: str
        release: str
        functions: _containers.RepeatedCompositeFieldContainer[Function]
        datasets: _containers.RepeatedCompositeFieldContainer[Offer]
        def __init__(self, name: _Optional[str] = ..., release: _Optional[str] = ..., functions: _Optional[_Iterable[_Union[Function, _Mapping]]] = ..., datasets: _Optional[_Iterable[_Union[Offer, _Mapping]]] = ...) -> None: ...
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    MISMATCHES_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    release: str
    workers: _containers.RepeatedCompositeFieldContainer[Overview.Worker]
    jobs: _containers.RepeatedCompositeFieldContainer[Status]
    mismatches: _containers.RepeatedScalarFieldContainer[str]
    members: _containers.RepeatedCompositeFieldContainer[Member]
    def __init__(self, release: _Optional[str] = ..., workers: _Optional[_Iterable[_Union[Overview.Worker, _Mapping]]] = ..., jobs: _Optional[_Iterable[_Union[Status, _Mapping]]] = ..., mismatches: _Optional[_Iterable[str]] = ..., members: _Optional[_Iterable[_Union[Member, _Mapping]]] = ...) -> None: ...

class Member(_message.Message):
    __slots__ = ("dataset", "account", "name", "state", "present", "files", "unheld")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ADDED: _ClassVar[Member.State]
        WAITING: _ClassVar[Member.State]
        REMOVED: _ClassVar[Member.State]
    ADDED: Member.State
    WAITING: Member.State
    REMOVED: Member.State
    DATASET_FIELD_NUMBER: _ClassVar[int]
    ACCOUNT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    PRESENT_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    UNHELD_FIELD_NUMBER: _ClassVar[int]
    dataset: str
    account: str
    name: str
    state: Member.State
    present: bool
    files: int
    unheld: int
    def __init__(self, dataset: _Optional[str] = ..., account: _Optional[str] = ..., name: _Optional[str] = ..., state: _Optional[_Union[Member.State, str]] = ..., present: bool = ..., files: _Optional[int] = ..., unheld: _Optional[int] = ...) -> None: ...

class SavedMember(_message.Message):
    __slots__ = ("member", "founder", "folders")
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    FOUNDER_FIELD_NUMBER: _ClassVar[int]
    FOLDERS_FIELD_NUMBER: _ClassVar[int]
    member: Member
    founder: bool
    folders: _containers.RepeatedCompositeFieldContainer[DatasetFiles]
    def __init__(self, member: _Optional[_Union[Member, _Mapping]] = ..., founder: bool = ..., folders: _Optional[_Iterable[_Union[DatasetFiles, _Mapping]]] = ...) -> None: ...

class ChangeMember(_message.Message):
    __slots__ = ("serial", "dataset", "member", "add")
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    ADD_FIELD_NUMBER: _ClassVar[int]
    serial: int
    dataset: str
    member: str
    add: bool
    def __init__(self, serial: _Optional[int] = ..., dataset: _Optional[str] = ..., member: _Optional[str] = ..., add: bool = ...) -> None: ...

class MemberChanged(_message.Message):
    __slots__ = ("serial", "problem")
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    serial: int
    problem: Problem
    def __init__(self, serial: _Optional[int] = ..., problem: _Optional[_Union[Problem, _Mapping]] = ...) -> None: ...

class Presence(_message.Message):
    __slots__ = ("jobs", "shared", "serial", "challenge", "leaving")
    JOBS_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    CHALLENGE_FIELD_NUMBER: _ClassVar[int]
    LEAVING_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedScalarFieldContainer[str]
    shared: bool
    serial: int
    challenge: int
    leaving: bool
    def __init__(self, jobs: _Optional[_Iterable[str]] = ..., shared: bool = ..., serial: _Optional[int] = ..., challenge: _Optional[int] = ..., leaving: bool = ...) -> None: ...

class Admission(_message.Message):
    __slots__ = ("serial", "challenge", "problem")
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    CHALLENGE_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    serial: int
    challenge: int
    problem: Problem
    def __init__(self, serial: _Optional[int] = ..., challenge: _Optional[int] = ..., problem: _Optional[_Union[Problem, _Mapping]] = ...) -> None: ...

class Invitation(_message.Message):
    __slots__ = ("job", "users", "field", "function", "files", "file_names", "label", "answered")
    JOB_FIELD_NUMBER: _ClassVar[int]
    USERS_FIELD_NUMBER: _ClassVar[int]
    FIELD_FIELD_NUMBER: _ClassVar[int]
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    FILE_NAMES_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    ANSWERED_FIELD_NUMBER: _ClassVar[int]
    job: str
    users: _containers.RepeatedScalarFieldContainer[str]
    field: str
    function: str
    files: int
    file_names: _containers.RepeatedScalarFieldContainer[str]
    label: str
    answered: bool
    def __init__(self, job: _Optional[str] = ..., users: _Optional[_Iterable[str]] = ..., field: _Optional[str] = ..., function: _Optional[str] = ..., files: _Optional[int] = ..., file_names: _Optional[_Iterable[str]] = ..., label: _Optional[str] = ..., answered: bool = ...) -> None: ...

class Demand(_message.Message):
    __slots__ = ("job", "weights", "problem", "declined")
    JOB_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    DECLINED_FIELD_NUMBER: _ClassVar[int]
    job: str
    weights: Matrix
    problem: Problem
    declined: bool
    def __init__(self, job: _Optional[str] = ..., weights: _Optional[_Union[Matrix, _Mapping]] = ..., problem: _Optional[_Union[Problem, _Mapping]] = ..., declined: bool = ...) -> None: ...

class Forward(_message.Message):
    __slots__ = ("job", "targets")
    class Target(_message.Message):
        __slots__ = ("user", "address", "serial", "with_data")
        USER_FIELD_NUMBER: _ClassVar[int]
        ADDRESS_FIELD_NUMBER: _ClassVar[int]
        SERIAL_FIELD_NUMBER: _ClassVar[int]
        WITH_DATA_FIELD_NUMBER: _ClassVar[int]
        user: int
        address: str
        serial: int
        with_data: bool
        def __init__(self, user: _Optional[int] = ..., address: _Optional[str] = ..., serial: _Optional[int] = ..., with_data: bool = ...) -> None: ...
    JOB_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    job: str
    targets: _containers.RepeatedCompositeFieldContainer[Forward.Target]
    def __init__(self, job: _Optional[str] = ..., targets: _Optional[_Iterable[_Union[Forward.Target, _Mapping]]] = ...) -> None: ...

class Missing(_message.Message):
    __slots__ = ("job", "users")
    JOB_FIELD_NUMBER: _ClassVar[int]
    USERS_FIELD_NUMBER: _ClassVar[int]
    job: str
    users: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, job: _Optional[str] = ..., users: _Optional[_Iterable[int]] = ...) -> None: ...

class Delivery(_message.Message):
    __slots__ = ("job", "serial", "key", "dtype", "shape", "structure")
    JOB_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    STRUCTURE_FIELD_NUMBER: _ClassVar[int]
    job: str
    serial: int
    key: bytes
    dtype: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    structure: bytes
    def __init__(self, job: _Optional[str] = ..., serial: _Optional[int] = ..., key: _Optional[bytes] = ..., dtype: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., structure: _Optional[bytes] = ...) -> None: ...

class Decoding(_message.Message):
    __slots__ = ("job", "attempt", "field", "users", "transmissions", "weights", "codes", "terms")
    JOB_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    FIELD_FIELD_NUMBER: _ClassVar[int]
    USERS_FIELD_NUMBER: _ClassVar[int]
    TRANSMISSIONS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    CODES_FIELD_NUMBER: _ClassVar[int]
    TERMS_FIELD_NUMBER: _ClassVar[int]
    job: str
    attempt: int
    field: str
    users: Vector
    transmissions: Vector
    weights: Matrix
    codes: _containers.RepeatedScalarFieldContainer[int]
    terms: int
    def __init__(self, job: _Optional[str] = ..., attempt: _Optional[int] = ..., field: _Optional[str] = ..., users: _Optional[_Union[Vector, _Mapping]] = ..., transmissions: _Optional[_Union[Vector, _Mapping]] = ..., weights: _Optional[_Union[Matrix, _Mapping]] = ..., codes: _Optional[_Iterable[int]] = ..., terms: _Optional[int] = ...) -> None: ...

class Chunk(_message.Message):
    __slots__ = ("attempt", "transmissions", "stamps", "dtype", "length", "start", "segments", "code", "stripe")
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    TRANSMISSIONS_FIELD_NUMBER: _ClassVar[int]
    STAMPS_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    SEGMENTS_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    STRIPE_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    transmissions: Vector
    stamps: Vector
    dtype: str
    length: int
    start: int
    segments: _containers.RepeatedCompositeFieldContainer[Segment]
    code: int
    stripe: int
    def __init__(self, attempt: _Optional[int] = ..., transmissions: _Optional[_Union[Vector, _Mapping]] = ..., stamps: _Optional[_Union[Vector, _Mapping]] = ..., dtype: _Optional[str] = ..., length: _Optional[int] = ..., start: _Optional[int] = ..., segments: _Optional[_Iterable[_Union[Segment, _Mapping]]] = ..., code: _Optional[int] = ..., stripe: _Optional[int] = ...) -> None: ...

class Segment(_message.Message):
    __slots__ = ("length", "size", "format", "scales", "least", "low_bits", "complex", "dither")
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    SCALES_FIELD_NUMBER: _ClassVar[int]
    LEAST_FIELD_NUMBER: _ClassVar[int]
    LOW_BITS_FIELD_NUMBER: _ClassVar[int]
    COMPLEX_FIELD_NUMBER: _ClassVar[int]
    DITHER_FIELD_NUMBER: _ClassVar[int]
    length: int
    size: int
    format: str
    scales: Vector
    least: int
    low_bits: int
    complex: bool
    dither: int
    def __init__(self, length: _Optional[int] = ..., size: _Optional[int] = ..., format: _Optional[str] = ..., scales: _Optional[_Union[Vector, _Mapping]] = ..., least: _Optional[int] = ..., low_bits: _Optional[int] = ..., complex: bool = ..., dither: _Optional[int] = ...) -> None: ...

class Recipes(_message.Message):
    __slots__ = ("attempt", "dtype", "length", "recipes")
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    RECIPES_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    dtype: str
    length: int
    recipes: _containers.RepeatedCompositeFieldContainer[Recipe]
    def __init__(self, attempt: _Optional[int] = ..., dtype: _Optional[str] = ..., length: _Optional[int] = ..., recipes: _Optional[_Iterable[_Union[Recipe, _Mapping]]] = ...) -> None: ...

class Recipe(_message.Message):
    __slots__ = ("code", "stripe", "start", "stop", "mixes", "stamps", "rows", "weights")
    CODE_FIELD_NUMBER: _ClassVar[int]
    STRIPE_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    MIXES_FIELD_NUMBER: _ClassVar[int]
    STAMPS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    code: int
    stripe: int
    start: int
    stop: int
    mixes: _containers.RepeatedScalarFieldContainer[int]
    stamps: _containers.RepeatedScalarFieldContainer[int]
    rows: Vector
    weights: Vector
    def __init__(self, code: _Optional[int] = ..., stripe: _Optional[int] = ..., start: _Optional[int] = ..., stop: _Optional[int] = ..., mixes: _Optional[_Iterable[int]] = ..., stamps: _Optional[_Iterable[int]] = ..., rows: _Optional[_Union[Vector, _Mapping]] = ..., weights: _Optional[_Union[Vector, _Mapping]] = ...) -> None: ...

class Verdict(_message.Message):
    __slots__ = ("job", "attempt", "serial", "users", "stamps", "dtype", "shape", "report", "structure", "parts", "preview", "integral", "reach", "forms", "form_of", "digests")
    JOB_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    USERS_FIELD_NUMBER: _ClassVar[int]
    STAMPS_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    STRUCTURE_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    PREVIEW_FIELD_NUMBER: _ClassVar[int]
    INTEGRAL_FIELD_NUMBER: _ClassVar[int]
    REACH_FIELD_NUMBER: _ClassVar[int]
    FORMS_FIELD_NUMBER: _ClassVar[int]
    FORM_OF_FIELD_NUMBER: _ClassVar[int]
    DIGESTS_FIELD_NUMBER: _ClassVar[int]
    job: str
    attempt: int
    serial: int
    users: Vector
    stamps: Vector
    dtype: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    report: Report
    structure: bytes
    parts: Vector
    preview: bool
    integral: Vector
    reach: Vector
    forms: _containers.RepeatedCompositeFieldContainer[Form]
    form_of: Vector
    digests: Vector
    def __init__(self, job: _Optional[str] = ..., attempt: _Optional[int] = ..., serial: _Optional[int] = ..., users: _Optional[_Union[Vector, _Mapping]] = ..., stamps: _Optional[_Union[Vector, _Mapping]] = ..., dtype: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., report: _Optional[_Union[Report, _Mapping]] = ..., structure: _Optional[bytes] = ..., parts: _Optional[_Union[Vector, _Mapping]] = ..., preview: bool = ..., integral: _Optional[_Union[Vector, _Mapping]] = ..., reach: _Optional[_Union[Vector, _Mapping]] = ..., forms: _Optional[_Iterable[_Union[Form, _Mapping]]] = ..., form_of: _Optional[_Union[Vector, _Mapping]] = ..., digests: _Optional[_Union[Vector, _Mapping]] = ...) -> None: ...

class Form(_message.Message):
    __slots__ = ("dtype", "structure")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    STRUCTURE_FIELD_NUMBER: _ClassVar[int]
    dtype: str
    structure: bytes
    def __init__(self, dtype: _Optional[str] = ..., structure: _Optional[bytes] = ...) -> None: ...

class Outputs(_message.Message):
    __slots__ = ("job", "serial", "keys", "report", "attempt")
    JOB_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    job: str
    serial: int
    keys: _containers.RepeatedScalarFieldContainer[bytes]
    report: Report
    attempt: int
    def __init__(self, job: _Optional[str] = ..., serial: _Optional[int] = ..., keys: _Optional[_Iterable[bytes]] = ..., report: _Optional[_Union[Report, _Mapping]] = ..., attempt: _Optional[int] = ...) -> None: ...

class Receipt(_message.Message):
    __slots__ = ("job", "attempt", "serial", "lacks_decoding", "lacking", "clashed", "problem", "counts", "failures", "held")
    class FailuresEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: Problem
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[Problem, _Mapping]] = ...) -> None: ...
    JOB_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    LACKS_DECODING_FIELD_NUMBER: _ClassVar[int]
    LACKING_FIELD_NUMBER: _ClassVar[int]
    CLASHED_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    job: str
    attempt: int
    serial: int
    lacks_decoding: bool
    lacking: Vector
    clashed: Vector
    problem: Problem
    counts: Counts
    failures: _containers.MessageMap[int, Problem]
    held: bool
    def __init__(self, job: _Optional[str] = ..., attempt: _Optional[int] = ..., serial: _Optional[int] = ..., lacks_decoding: bool = ..., lacking: _Optional[_Union[Vector, _Mapping]] = ..., clashed: _Optional[_Union[Vector, _Mapping]] = ..., problem: _Optional[_Union[Problem, _Mapping]] = ..., counts: _Optional[_Union[Counts, _Mapping]] = ..., failures: _Optional[_Mapping[int, Problem]] = ..., held: bool = ...) -> None: ...

class Release(_message.Message):
    __slots__ = ("job", "problem")
    JOB_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    job: str
    problem: Problem
    def __init__(self, job: _Optional[str] = ..., problem: _Optional[_Union[Problem, _Mapping]] = ...) -> None: ...

class Heartbeat(_message.Message):
    __slots__ = ("release", "functions", "runs_anything", "tasks", "jobs", "link_rate", "leaving", "standby", "datasets", "name", "paces")
    class TasksEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: int
        def __init__(self, key: _Optional[int] = ..., value: _Optional[int] = ...) -> None: ...
    class PacesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: Pace
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[Pace, _Mapping]] = ...) -> None: ...
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    FUNCTIONS_FIELD_NUMBER: _ClassVar[int]
    RUNS_ANYTHING_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    LINK_RATE_FIELD_NUMBER: _ClassVar[int]
    LEAVING_FIELD_NUMBER: _ClassVar[int]
    STANDBY_FIELD_NUMBER: _ClassVar[int]
    DATASETS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PACES_FIELD_NUMBER: _ClassVar[int]
    release: str
    functions: _containers.RepeatedCompositeFieldContainer[Function]
    runs_anything: bool
    tasks: _containers.ScalarMap[int, int]
    jobs: _containers.RepeatedScalarFieldContainer[str]
    link_rate: float
    leaving: bool
    standby: bool
    datasets: _containers.RepeatedCompositeFieldContainer[Offer]
    name: str
    paces: _containers.MessageMap[int, Pace]
    def __init__(self, release: _Optional[str] = ..., functions: _Optional[_Iterable[_Union[Function, _Mapping]]] = ..., runs_anything: bool = ..., tasks: _Optional[_Mapping[int, int]] = ..., jobs: _Optional[_Iterable[str]] = ..., link_rate: _Optional[float] = ..., leaving: bool = ..., standby: bool = ..., datasets: _Optional[_Iterable[_Union[Offer, _Mapping]]] = ..., name: _Optional[str] = ..., paces: _Optional[_Mapping[int, Pace]] = ...) -> None: ...

class Pace(_message.Message):
    __slots__ = ("passed", "claimed", "limit", "first_seconds", "call_seconds", "age", "output_bytes", "longest_seconds")
    PASSED_FIELD_NUMBER: _ClassVar[int]
    CLAIMED_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    FIRST_SECONDS_FIELD_NUMBER: _ClassVar[int]
    CALL_SECONDS_FIELD_NUMBER: _ClassVar[int]
    AGE_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_BYTES_FIELD_NUMBER: _ClassVar[int]
    LONGEST_SECONDS_FIELD_NUMBER: _ClassVar[int]
    passed: int
    claimed: int
    limit: int
    first_seconds: float
    call_seconds: float
    age: float
    output_bytes: int
    longest_seconds: float
    def __init__(self, passed: _Optional[int] = ..., claimed: _Optional[int] = ..., limit: _Optional[int] = ..., first_seconds: _Optional[float] = ..., call_seconds: _Optional[float] = ..., age: _Optional[float] = ..., output_bytes: _Optional[int] = ..., longest_seconds: _Optional[float] = ...) -> None: ...

class Trim(_message.Message):
    __slots__ = ("task", "keep")
    TASK_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    task: int
    keep: int
    def __init__(self, task: _Optional[int] = ..., keep: _Optional[int] = ...) -> None: ...

class Offer(_message.Message):
    __slots__ = ("name", "files", "size", "problem")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    name: str
    files: int
    size: int
    problem: str
    def __init__(self, name: _Optional[str] = ..., files: _Optional[int] = ..., size: _Optional[int] = ..., problem: _Optional[str] = ...) -> None: ...

class Survey(_message.Message):
    __slots__ = ("dataset", "serial", "known")
    DATASET_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    KNOWN_FIELD_NUMBER: _ClassVar[int]
    dataset: str
    serial: int
    known: bytes
    def __init__(self, dataset: _Optional[str] = ..., serial: _Optional[int] = ..., known: _Optional[bytes] = ...) -> None: ...

class Listing(_message.Message):
    __slots__ = ("dataset", "serial", "digest", "files")
    DATASET_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    dataset: str
    serial: int
    digest: bytes
    files: DatasetFiles
    def __init__(self, dataset: _Optional[str] = ..., serial: _Optional[int] = ..., digest: _Optional[bytes] = ..., files: _Optional[_Union[DatasetFiles, _Mapping]] = ...) -> None: ...

class DatasetFiles(_message.Message):
    __slots__ = ("names", "keys", "refused", "refusals", "problem", "folder", "doubtful_folders")
    NAMES_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    REFUSALS_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    FOLDER_FIELD_NUMBER: _ClassVar[int]
    DOUBTFUL_FOLDERS_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[bytes]
    keys: _containers.RepeatedScalarFieldContainer[bytes]
    refused: _containers.RepeatedScalarFieldContainer[bytes]
    refusals: _containers.RepeatedScalarFieldContainer[str]
    problem: str
    folder: bytes
    doubtful_folders: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, names: _Optional[_Iterable[bytes]] = ..., keys: _Optional[_Iterable[bytes]] = ..., refused: _Optional[_Iterable[bytes]] = ..., refusals: _Optional[_Iterable[str]] = ..., problem: _Optional[str] = ..., folder: _Optional[bytes] = ..., doubtful_folders: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Drop(_message.Message):
    __slots__ = ("tasks", "jobs", "attempts")
    TASKS_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    tasks: _containers.RepeatedScalarFieldContainer[int]
    jobs: _containers.RepeatedScalarFieldContainer[str]
    attempts: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, tasks: _Optional[_Iterable[int]] = ..., jobs: _Optional[_Iterable[str]] = ..., attempts: _Optional[_Iterable[int]] = ...) -> None: ...

class Assign(_message.Message):
    __slots__ = ("job", "task", "serial", "repair", "chunk_bytes", "function", "params", "inputs", "mix", "map", "shuffle", "reduce", "dataset", "streams", "file_params", "outputs", "holders")
    JOB_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    REPAIR_FIELD_NUMBER: _ClassVar[int]
    CHUNK_BYTES_FIELD_NUMBER: _ClassVar[int]
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    MIX_FIELD_NUMBER: _ClassVar[int]
    MAP_FIELD_NUMBER: _ClassVar[int]
    SHUFFLE_FIELD_NUMBER: _ClassVar[int]
    REDUCE_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    STREAMS_FIELD_NUMBER: _ClassVar[int]
    FILE_PARAMS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    HOLDERS_FIELD_NUMBER: _ClassVar[int]
    job: str
    task: int
    serial: int
    repair: bool
    chunk_bytes: int
    function: Function
    params: bytes
    inputs: _containers.RepeatedScalarFieldContainer[bytes]
    mix: Mix
    map: Map
    shuffle: Shuffle
    reduce: Reduce
    dataset: str
    streams: Vector
    file_params: _containers.RepeatedScalarFieldContainer[bytes]
    outputs: _containers.RepeatedScalarFieldContainer[bytes]
    holders: _containers.RepeatedCompositeFieldContainer[Holder]
    def __init__(self, job: _Optional[str] = ..., task: _Optional[int] = ..., serial: _Optional[int] = ..., repair: bool = ..., chunk_bytes: _Optional[int] = ..., function: _Optional[_Union[Function, _Mapping]] = ..., params: _Optional[bytes] = ..., inputs: _Optional[_Iterable[bytes]] = ..., mix: _Optional[_Union[Mix, _Mapping]] = ..., map: _Optional[_Union[Map, _Mapping]] = ..., shuffle: _Optional[_Union[Shuffle, _Mapping]] = ..., reduce: _Optional[_Union[Reduce, _Mapping]] = ..., dataset: _Optional[str] = ..., streams: _Optional[_Union[Vector, _Mapping]] = ..., file_params: _Optional[_Iterable[bytes]] = ..., outputs: _Optional[_Iterable[bytes]] = ..., holders: _Optional[_Iterable[_Union[Holder, _Mapping]]] = ...) -> None: ...

class Holder(_message.Message):
    __slots__ = ("address", "keys")
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    address: str
    keys: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, address: _Optional[str] = ..., keys: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Supplied(_message.Message):
    __slots__ = ("task",)
    TASK_FIELD_NUMBER: _ClassVar[int]
    task: int
    def __init__(self, task: _Optional[int] = ...) -> None: ...

class Mix(_message.Message):
    __slots__ = ("attempt", "field", "dtype", "transmissions", "weights", "audiences", "audience_of", "checked", "bundle_of", "place_of", "tolerance", "precision", "holding", "private")
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    FIELD_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    TRANSMISSIONS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    AUDIENCES_FIELD_NUMBER: _ClassVar[int]
    AUDIENCE_OF_FIELD_NUMBER: _ClassVar[int]
    CHECKED_FIELD_NUMBER: _ClassVar[int]
    BUNDLE_OF_FIELD_NUMBER: _ClassVar[int]
    PLACE_OF_FIELD_NUMBER: _ClassVar[int]
    TOLERANCE_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    HOLDING_FIELD_NUMBER: _ClassVar[int]
    PRIVATE_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    field: str
    dtype: str
    transmissions: Vector
    weights: Matrix
    audiences: _containers.RepeatedCompositeFieldContainer[Audience]
    audience_of: Vector
    checked: bool
    bundle_of: Vector
    place_of: Vector
    tolerance: float
    precision: Vector
    holding: Holding
    private: bool
    def __init__(self, attempt: _Optional[int] = ..., field: _Optional[str] = ..., dtype: _Optional[str] = ..., transmissions: _Optional[_Union[Vector, _Mapping]] = ..., weights: _Optional[_Union[Matrix, _Mapping]] = ..., audiences: _Optional[_Iterable[_Union[Audience, _Mapping]]] = ..., audience_of: _Optional[_Union[Vector, _Mapping]] = ..., checked: bool = ..., bundle_of: _Optional[_Union[Vector, _Mapping]] = ..., place_of: _Optional[_Union[Vector, _Mapping]] = ..., tolerance: _Optional[float] = ..., precision: _Optional[_Union[Vector, _Mapping]] = ..., holding: _Optional[_Union[Holding, _Mapping]] = ..., private: bool = ...) -> None: ...

class Holding(_message.Message):
    __slots__ = ("code", "short_bytes", "if_short")
    CODE_FIELD_NUMBER: _ClassVar[int]
    SHORT_BYTES_FIELD_NUMBER: _ClassVar[int]
    IF_SHORT_FIELD_NUMBER: _ClassVar[int]
    code: int
    short_bytes: int
    if_short: Grant
    def __init__(self, code: _Optional[int] = ..., short_bytes: _Optional[int] = ..., if_short: _Optional[_Union[Grant, _Mapping]] = ...) -> None: ...

class Grant(_message.Message):
    __slots__ = ("job", "attempt", "serial", "parts", "audiences")
    class Part(_message.Message):
        __slots__ = ("task", "mix", "stamp", "stripe", "start", "stop", "audience", "errors", "repair", "spare")
        TASK_FIELD_NUMBER: _ClassVar[int]
        MIX_FIELD_NUMBER: _ClassVar[int]
        STAMP_FIELD_NUMBER: _ClassVar[int]
        STRIPE_FIELD_NUMBER: _ClassVar[int]
        START_FIELD_NUMBER: _ClassVar[int]
        STOP_FIELD_NUMBER: _ClassVar[int]
        AUDIENCE_FIELD_NUMBER: _ClassVar[int]
        ERRORS_FIELD_NUMBER: _ClassVar[int]
        REPAIR_FIELD_NUMBER: _ClassVar[int]
        SPARE_FIELD_NUMBER: _ClassVar[int]
        task: int
        mix: int
        stamp: int
        stripe: int
        start: int
        stop: int
        audience: int
        errors: Vector
        repair: bool
        spare: bool
        def __init__(self, task: _Optional[int] = ..., mix: _Optional[int] = ..., stamp: _Optional[int] = ..., stripe: _Optional[int] = ..., start: _Optional[int] = ..., stop: _Optional[int] = ..., audience: _Optional[int] = ..., errors: _Optional[_Union[Vector, _Mapping]] = ..., repair: bool = ..., spare: bool = ...) -> None: ...
    JOB_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    AUDIENCES_FIELD_NUMBER: _ClassVar[int]
    job: str
    attempt: int
    serial: int
    parts: _containers.RepeatedCompositeFieldContainer[Grant.Part]
    audiences: _containers.RepeatedCompositeFieldContainer[Audience]
    def __init__(self, job: _Optional[str] = ..., attempt: _Optional[int] = ..., serial: _Optional[int] = ..., parts: _Optional[_Iterable[_Union[Grant.Part, _Mapping]]] = ..., audiences: _Optional[_Iterable[_Union[Audience, _Mapping]]] = ...) -> None: ...

class Served(_message.Message):
    __slots__ = ("job", "attempt", "serial", "bytes", "lacking")
    JOB_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    LACKING_FIELD_NUMBER: _ClassVar[int]
    job: str
    attempt: int
    serial: int
    bytes: int
    lacking: bool
    def __init__(self, job: _Optional[str] = ..., attempt: _Optional[int] = ..., serial: _Optional[int] = ..., bytes: _Optional[int] = ..., lacking: bool = ...) -> None: ...

class Map(_message.Message):
    __slots__ = ("layout",)
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    layout: MapReduce
    def __init__(self, layout: _Optional[_Union[MapReduce, _Mapping]] = ...) -> None: ...

class ShuffleView(_message.Message):
    __slots__ = ("layout", "node", "coded", "sizes", "attempt", "wanted", "batch_of")
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    CODED_FIELD_NUMBER: _ClassVar[int]
    SIZES_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    WANTED_FIELD_NUMBER: _ClassVar[int]
    BATCH_OF_FIELD_NUMBER: _ClassVar[int]
    layout: MapReduce
    node: int
    coded: bool
    sizes: Vector
    attempt: int
    wanted: Vector
    batch_of: Vector
    def __init__(self, layout: _Optional[_Union[MapReduce, _Mapping]] = ..., node: _Optional[int] = ..., coded: bool = ..., sizes: _Optional[_Union[Vector, _Mapping]] = ..., attempt: _Optional[int] = ..., wanted: _Optional[_Union[Vector, _Mapping]] = ..., batch_of: _Optional[_Union[Vector, _Mapping]] = ...) -> None: ...

class Shuffle(_message.Message):
    __slots__ = ("view", "addresses", "only")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    ADDRESSES_FIELD_NUMBER: _ClassVar[int]
    ONLY_FIELD_NUMBER: _ClassVar[int]
    view: ShuffleView
    addresses: _containers.RepeatedScalarFieldContainer[str]
    only: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, view: _Optional[_Union[ShuffleView, _Mapping]] = ..., addresses: _Optional[_Iterable[str]] = ..., only: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Reduce(_message.Message):
    __slots__ = ("view", "forms", "form_of", "sizes", "client", "deliver")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    FORMS_FIELD_NUMBER: _ClassVar[int]
    FORM_OF_FIELD_NUMBER: _ClassVar[int]
    SIZES_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    DELIVER_FIELD_NUMBER: _ClassVar[int]
    view: ShuffleView
    forms: _containers.RepeatedScalarFieldContainer[str]
    form_of: Vector
    sizes: Vector
    client: str
    deliver: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, view: _Optional[_Union[ShuffleView, _Mapping]] = ..., forms: _Optional[_Iterable[str]] = ..., form_of: _Optional[_Union[Vector, _Mapping]] = ..., sizes: _Optional[_Union[Vector, _Mapping]] = ..., client: _Optional[str] = ..., deliver: _Optional[_Iterable[int]] = ...) -> None: ...

class Outcome(_message.Message):
    __slots__ = ("job", "task", "serial", "counts", "problem", "culprit", "keys", "pace", "seconds", "mixed", "mapped")
    JOB_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    CULPRIT_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    PACE_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    MIXED_FIELD_NUMBER: _ClassVar[int]
    MAPPED_FIELD_NUMBER: _ClassVar[int]
    job: str
    task: int
    serial: int
    counts: Counts
    problem: Problem
    culprit: int
    keys: _containers.RepeatedScalarFieldContainer[bytes]
    pace: Pace
    seconds: float
    mixed: Mixed
    mapped: Mapped
    def __init__(self, job: _Optional[str] = ..., task: _Optional[int] = ..., serial: _Optional[int] = ..., counts: _Optional[_Union[Counts, _Mapping]] = ..., problem: _Optional[_Union[Problem, _Mapping]] = ..., culprit: _Optional[int] = ..., keys: _Optional[_Iterable[bytes]] = ..., pace: _Optional[_Union[Pace, _Mapping]] = ..., seconds: _Optional[float] = ..., mixed: _Optional[_Union[Mixed, _Mapping]] = ..., mapped: _Optional[_Union[Mapped, _Mapping]] = ...) -> None: ...

class Mixed(_message.Message):
    __slots__ = ("dtype", "must_widen", "shape", "peaks", "digests", "stamps", "seconds_evaluating", "files", "structure", "errors", "mismatch", "mismatch_at", "integral", "forms", "form_of", "telling_bytes")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    MUST_WIDEN_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    PEAKS_FIELD_NUMBER: _ClassVar[int]
    DIGESTS_FIELD_NUMBER: _ClassVar[int]
    STAMPS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_EVALUATING_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    STRUCTURE_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    MISMATCH_FIELD_NUMBER: _ClassVar[int]
    MISMATCH_AT_FIELD_NUMBER: _ClassVar[int]
    INTEGRAL_FIELD_NUMBER: _ClassVar[int]
    FORMS_FIELD_NUMBER: _ClassVar[int]
    FORM_OF_FIELD_NUMBER: _ClassVar[int]
    TELLING_BYTES_FIELD_NUMBER: _ClassVar[int]
    dtype: str
    must_widen: bool
    shape: _containers.RepeatedScalarFieldContainer[int]
    peaks: Vector
    digests: Vector
    stamps: Vector
    seconds_evaluating: float
    files: int
    structure: bytes
    errors: Vector
    mismatch: str
    mismatch_at: int
    integral: Vector
    forms: bytes
    form_of: Vector
    telling_bytes: int
    def __init__(self, dtype: _Optional[str] = ..., must_widen: bool = ..., shape: _Optional[_Iterable[int]] = ..., peaks: _Optional[_Union[Vector, _Mapping]] = ..., digests: _Optional[_Union[Vector, _Mapping]] = ..., stamps: _Optional[_Union[Vector, _Mapping]] = ..., seconds_evaluating: _Optional[float] = ..., files: _Optional[int] = ..., structure: _Optional[bytes] = ..., errors: _Optional[_Union[Vector, _Mapping]] = ..., mismatch: _Optional[str] = ..., mismatch_at: _Optional[int] = ..., integral: _Optional[_Union[Vector, _Mapping]] = ..., forms: _Optional[bytes] = ..., form_of: _Optional[_Union[Vector, _Mapping]] = ..., telling_bytes: _Optional[int] = ...) -> None: ...

class Mapped(_message.Message):
    __slots__ = ("sizes", "forms", "form_of")
    SIZES_FIELD_NUMBER: _ClassVar[int]
    FORMS_FIELD_NUMBER: _ClassVar[int]
    FORM_OF_FIELD_NUMBER: _ClassVar[int]
    sizes: Vector
    forms: _containers.RepeatedScalarFieldContainer[str]
    form_of: Vector
    def __init__(self, sizes: _Optional[_Union[Vector, _Mapping]] = ..., forms: _Optional[_Iterable[str]] = ..., form_of: _Optional[_Union[Vector, _Mapping]] = ...) -> None: ...
