"""Personalised training with PyTorch: `python -m codedcast.examples.training`.

The shards stay on the workers. In each round, a worker trains a copy of the shared model on each
shard, and every user receives its own weighted average of those copies as a `state_dict`. The user
called "everyone" weighs all shards alike, and its average is the next round's shared model.
"""

import contextlib
import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch

import codedcast
from codedcast.api.cluster import Cluster
from codedcast.fields import Array

State = dict[str, Any]

SHARDS = [f"site{number}" for number in range(6)]
DEMANDS = {
    "everyone": dict.fromkeys(SHARDS, 1 / len(SHARDS)),
    "ana": {"site0": 0.6, "site1": 0.4},
    "bo": {"site2": 0.5, "site3": 0.5},
    "cy": {"site3": 0.1, "site4": 0.3, "site5": 0.6},
}
LOCAL_STEPS, STEP_SIZE = 20, 0.3


def network(state: State | None = None) -> Any:
    layers = torch.nn.Linear(2, 32), torch.nn.Tanh(), torch.nn.Linear(32, 2)
    model = torch.nn.Sequential(*layers)
    if state is not None:
        model.load_state_dict(state)
    return model


def shard(name: str, seed: int = 0) -> Array:
    """Rows of a point and its class. Each site has its own boundary between the classes."""
    site = SHARDS.index(name)
    points = np.random.default_rng([site, seed]).normal(size=(400, 2))
    classes = points[:, 1] > np.sin(2 * points[:, 0]) + 0.4 * (site - 2.5)
    return np.column_stack([points, classes]).astype(np.float32)


def write_shards(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in SHARDS:
        np.save(folder / name, shard(name))


@codedcast.subfunction
def train(rows: Array, shared: State) -> State:
    """The shared model after some steps of gradient descent on one shard."""
    model, data = network(shared), torch.from_numpy(rows)
    optimizer = torch.optim.SGD(model.parameters(), STEP_SIZE)
    for _ in range(LOCAL_STEPS):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(data[:, :2]), data[:, 2].long()).backward()
        optimizer.step()
    state: State = model.state_dict()
    return state


def federate(cluster: Cluster, start: State, rounds: int) -> dict[str, State]:
    """Each user's model after the last round. In practice each user joins from its own program."""
    with contextlib.ExitStack() as stack:
        users = {
            name: stack.enter_context(cluster.join(name=name, demand=demand))
            for name, demand in DEMANDS.items()
        }
        models = {"everyone": start}
        for number in range(rounds):
            shards, shared = codedcast.dataset("shards"), models["everyone"]
            job = cluster.open(list(users), shards, train, params=shared, label=f"round {number}")
            job.result()
            models = {name: user.receive(timeout=60).value for name, user in users.items()}
    return models


def plain_loop(start: State, rounds: int) -> dict[str, State]:
    models = {"everyone": start}
    for _ in range(rounds):
        trained = {name: train(shard(name), models["everyone"]) for name in SHARDS}
        models = {
            user: {key: sum(w * trained[name][key] for name, w in demand.items()) for key in start}
            for user, demand in DEMANDS.items()
        }
    return models


def accuracy(state: State, user: str) -> float:
    """On fresh rows from the sites that the user cares about."""
    data = torch.from_numpy(np.concatenate([shard(name, seed=1) for name in DEMANDS[user]]))
    return float((network(state)(data[:, :2]).argmax(1) == data[:, 2]).float().mean())


@click.command()
@click.option("--broker", metavar="URL", help="Its workers must have this module and the shards.")
@click.option("--write", type=click.Path(path_type=Path), help="Only write the shards there.")
@click.option("--rounds", default=10, show_default=True)
def main(broker: str | None, write: Path | None, rounds: int) -> None:
    if write:
        write_shards(write)
        return
    torch.set_num_threads(1)  # On a network this small, threads only wait for each other.
    torch.manual_seed(0)
    start = network().state_dict()
    with contextlib.ExitStack() as stack:
        if broker:
            cluster = codedcast.connect(broker)
        else:
            write_shards(folder := Path(stack.enter_context(tempfile.TemporaryDirectory())))
            cluster = codedcast.connect(data={"shards": folder})
        models = federate(stack.enter_context(cluster), start, rounds)
    torch.testing.assert_close(models, plain_loop(start, rounds), rtol=1e-3, atol=1e-4)
    for user in list(DEMANDS)[1:]:
        own, shared = accuracy(models[user], user), accuracy(models["everyone"], user)
        print(f"{user}: {own:.1%} right with its own model, {shared:.1%} with the shared one")
    print("Every model agrees with a plain loop.")


if __name__ == "__main__":
    main()
