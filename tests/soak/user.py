"""A user's program. It finds its weights for each job in a folder, and leaves its results there."""

import json
import pickle
import sys
from pathlib import Path

import codedcast
from tests.support.cases import SHARED
from tests.support.waiting import wait_for

JOINED = "joined"


def demands_path(folder, job):
    return folder / f"{job}.json"


def result_path(folder, job, user):
    return folder / f"{job}.{user}.pickle"


def write_whole(path, contents):
    unfinished = path.with_name(f"{path.name}.new")
    unfinished.write_bytes(contents)
    unfinished.replace(path)


def main(url, name, folder):
    def demand(invitation):
        path = demands_path(folder, invitation.job)
        wait_for(path.exists, f"the demands of {invitation.job}")
        return json.loads(path.read_text())[name]

    def save(received):
        write_whole(result_path(folder, received.job, name), pickle.dumps(received))

    with codedcast.join(url, name, demand, shared=name in SHARED, save=save) as user:
        print(JOINED, flush=True)
        while True:
            try:
                user.receive()
            except codedcast.Error as error:
                if error.job is None:  # A job's own errors reach the soak through its client.
                    raise


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
