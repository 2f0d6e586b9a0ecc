"""Whole jobs on two warm workers, with no limits given. One client collects every result."""

from benchmarks.harness import peers
from benchmarks.harness.figures import Figure, least_of, times
from benchmarks.harness.measuring import race
from benchmarks.harness.services import Services
from benchmarks.harness.site import HERE, Site
from benchmarks.harness.workloads import in_numpy, standard, submitted_to


def measure(quick):
    with Site(broker_settings=peers.BROKER_SETTINGS) as site:
        ours, others = Services(site), [peers.Celery(site), peers.Dask(site)]
        for system in ours, *others:
            system.add_workers([HERE, HERE])
        for name, work in standard(quick).items():
            trials = {
                "codedcast": work.trial(submitted_to(ours.cluster)),
                "codedcast, same weights": work.trial(submitted_to(ours.cluster), work.draw()),
                "NumPy in one process": work.trial(in_numpy),
            }
            for peer in others:
                trials[f"{peer}, batched by files"] = work.trial(peer.batched_by_files)
                trials[f"{peer}, batched by users"] = work.trial(peer.batched_by_users)
                trials[f"{peer}, a task per subfunction"] = work.trial(peer.task_per_subfunction)
            seconds = race(trials, 1 if quick else 5, turn=0.15)
            case = f"{name}: {work}"
            yield from times(case, seconds)
            yield from _ratios(case, name, seconds)


def _ratios(case, name, seconds):
    ours = seconds["codedcast"]
    usual, batched = least_of(seconds, "per subfunction"), least_of(seconds, "batched")
    least = 20 if name == "many" else 2
    yield Figure(case, "speed-up over a task per subfunction", usual / ours, least=least)
    yield Figure(case, "of which batching alone gives the peers", usual / batched)
    if name == "large":
        for peer, least in ("Celery", 2), ("Dask", None):
            best = least_of(seconds, f"{peer}, batched")
            yield Figure(case, f"speed-up over {peer} batched by hand", best / ours, least=least)
    else:
        yield Figure(case, "time over the best peer batched by hand", ours / batched, most=1.5)
    if name == "many":
        by_celery = least_of(seconds, "Celery, batched")
        yield Figure(case, "time over Celery batched by hand", ours / by_celery, most=1)
