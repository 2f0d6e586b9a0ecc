"""Run one job on a cluster of its own."""

import os
from collections.abc import Sequence

from codedcast.api.backends import MOST_EMBEDDED_WORKERS, Function, cores
from codedcast.api.cluster import Cluster, connect
from codedcast.api.results import Result
from codedcast.planning.plan import Plan


def cluster_for(broker: str | None, servers: object, ca_file: str | None = None) -> Cluster:
    """Embedded, each server of a fixed pool gets a worker of its own."""
    if broker is None and isinstance(servers, int):
        return connect(workers=min(max(servers, cores()), MOST_EMBEDDED_WORKERS))
    return connect(broker, ca_file=ca_file)


def run(
    demands: object,
    files: object,
    function: Function | None = None,
    *,
    capacity: int | None = None,
    fanout: int | None = None,
    servers: int | None = None,
    field: object = None,
    scheme: str = "auto",
    params: object = None,
    plan: Plan | str | os.PathLike[str] | None = None,
    long: str | Sequence[str] | None = None,
    timeout: float | None = None,
    broker: str | None = None,
) -> Result:
    """Give each user the sum, over all files, of its weight times `function(file)`.

    Args:
        demands: users × files weights: an array, a sparse matrix, a DataFrame,
            `{user: {file: weight}}` or a path.
        files: a sequence, an array, a mapping by name or a path.
        function: one file in, one array out. With none, a file is its own output.
        capacity: the most subfunctions that one server computes.
        fanout: the most users that one server reaches.
        servers: the most servers. With none of these limits, the plan is the one that should
            finish first. With any, it is the one with the fewest transmissions.
        field: "real" (the default), "int", or a finite field such as "GF(11)" or "GF(2^8)".
        scheme: "auto", "nullspace", "tessellated", "unicast" or "broadcast".
        params: a second argument for every call of `function`, such as the current model.
        plan: a plan for these demands, or the path of a saved one, to use as it is.
        long: the user, file and weight columns, if `demands` is a long table.
        timeout: seconds after which the job is stopped.
        broker: a RabbitMQ URL. With none, the job runs in this process.
    """
    with cluster_for(broker, servers) as cluster:
        job = cluster.submit(
            demands,
            files,
            function,
            capacity=capacity,
            fanout=fanout,
            servers=servers,
            field=field,
            scheme=scheme,
            params=params,
            plan=plan,
            long=long,
            timeout=timeout,
        )
        return job.watch()


def mapreduce(
    files: object,
    mapper: Function,
    reducer: Function,
    *,
    nodes: int = 4,
    partitions: int | None = None,
    redundancy: int | None = None,
    replicas: int = 1,
    scheme: str = "auto",
    by_key: bool = False,
    timeout: float | None = None,
    broker: str | None = None,
) -> Result:
    """Map each file on `redundancy` nodes, shuffle, and reduce each partition on `replicas`.

    Args:
        mapper: `mapper(file, partitions)` gives bytes or an array for each partition.
        reducer: `reducer(values)` gets one partition's values in file order.
        partitions: by default one for each node.
        redundancy: by default 2, or 1 with fewer than three nodes.
        scheme: "auto", "coded" or "uncoded".
        by_key: `mapper(file)` gives (key, value) pairs instead, `reducer(key, values)` is called
            for each key, and the result is by key.
    """
    with cluster_for(broker, nodes) as cluster:
        job = cluster.mapreduce(
            files,
            mapper,
            reducer,
            nodes=nodes,
            partitions=partitions,
            redundancy=redundancy,
            replicas=replicas,
            scheme=scheme,
            by_key=by_key,
            timeout=timeout,
        )
        return job.watch()
