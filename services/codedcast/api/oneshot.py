"""Run one job on a cluster of its own."""

import functools
import os
from typing import Unpack

from codedcast.api.backends import MOST_EMBEDDED_WORKERS, Function
from codedcast.api.cluster import Cluster, connect
from codedcast.api.results import Result
from codedcast.options import MapReduceOptions, SubmitOptions, accepts
from codedcast.runtime.cores import cores


def cluster_for(broker: str | None, servers: object, ca_file: str | None = None) -> Cluster:
    """Embedded, each server of a fixed pool gets a worker of its own."""
    if broker is None and isinstance(servers, int):
        return connect(workers=min(max(servers, cores()), MOST_EMBEDDED_WORKERS))
    return connect(broker, ca_file=ca_file)


@functools.lru_cache(1)
def _lasting_cluster(_process: int) -> Cluster:
    """The embedded cluster that keeps the outputs of `run(cache=True)`. A fork needs its own."""
    return connect()


@accepts(SubmitOptions)
def run(
    demands: object,
    files: object,
    function: Function | None = None,
    *,
    broker: str | None = None,
    **options: Unpack[SubmitOptions],
) -> Result:
    """Give each user the sum, over all files, of its weight times `function(file)`.

    With no `capacity`, `fanout` or `servers`, the plan is the one that should finish first. With
    any of them, it is the one with the fewest transmissions.

    Args:
        demands: users × files weights: an array, a sparse matrix, a DataFrame,
            `{user: {file: weight}}` or a path.
        files: a sequence, an array, a mapping by name or a path.
        function: one file in, one value out. With none, a file is its own output.
        broker: a RabbitMQ URL. With none, the job runs in this process.
    """
    if options["cache"] and broker is None:
        job = _lasting_cluster(os.getpid()).submit(demands, files, function, **options)
        try:
            return job.watch()
        finally:
            job.cancel()
    with cluster_for(broker, options["servers"]) as cluster:
        return cluster.submit(demands, files, function, **options).watch()


@accepts(MapReduceOptions)
def mapreduce(
    files: object,
    mapper: Function,
    reducer: Function,
    *,
    broker: str | None = None,
    **options: Unpack[MapReduceOptions],
) -> Result:
    """Map each file on `redundancy` nodes, shuffle, and reduce each partition on `replicas`.

    Args:
        mapper: `mapper(file, partitions)` gives bytes or an array for each partition.
        reducer: `reducer(values)` gets one partition's values in file order.
        broker: a RabbitMQ URL. With none, the job runs in this process.
    """
    with cluster_for(broker, options["nodes"]) as cluster:
        return cluster.mapreduce(files, mapper, reducer, **options).watch()
