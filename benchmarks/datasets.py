"""Jobs on files that stay on two workers: what is shipped, and how time grows with the files."""

import numpy as np

import codedcast
from benchmarks.harness.figures import Figure, times
from benchmarks.harness.functions import squared
from benchmarks.harness.measuring import race, timed
from benchmarks.harness.services import Services
from benchmarks.harness.site import HERE, Site

USERS, LENGTH, WORKERS = 4, 256, 2


def _write(folder, count):
    """Each worker has two thirds of the files, so a third are on both."""
    files = np.random.default_rng(count).standard_normal((count, LENGTH))
    for worker in range(WORKERS):
        (part := folder / f"{count}-{worker}").mkdir()
        for number in (it for it in range(count) if it % 3 != worker):
            np.save(part / f"{number}.npy", files[number])
    return files


def measure(quick):
    few = 100 if quick else 2000
    with Site() as site:
        ours, shipped = Services(site), []
        files = {count: _write(site.folder, count) for count in (few, 10 * few)}
        for worker in range(WORKERS):
            offers = [f"--data=files{it}={site.folder / f'{it}-{worker}'}" for it in files]
            ours.add_workers([HERE], options=offers)

        def trial(count):
            def once():
                weights = np.random.default_rng().standard_normal((USERS, count))
                data = codedcast.dataset(f"files{count}")
                result, seconds = timed(
                    lambda: ours.cluster.submit(weights, data, squared).result()
                )
                assert np.allclose(result, weights @ files[count] ** 2)
                shipped.append(result.report.file_bytes)
                return seconds

            return once

        trials = {f"{count:,} files": trial(count) for count in files}
        case = f"{USERS} users, and files of {8 * LENGTH} bytes in overlapping parts"
        first = race(trials, 1, warm_up=False)
        later = race(trials, 1 if quick else 3, warm_up=False)
        for name, seconds in ("first job", first), ("later jobs", later):
            yield from times(f"{case}: {name}", seconds)
            small, large = seconds.values()
            yield Figure(f"{case}: {name}", "time for ten times the files", large / small, most=11)
        assert not any(shipped), "a job shipped files"
        yield Figure(case, "file bytes shipped", sum(shipped), "B")
