"""Personalised training on scikit-learn's digits: `python -m codedcast.examples.digits`.

Each round gives every user its own weighted sum of the shards' gradients at the shared model. The
shared model follows their mean, and a user's own model is one step further along its own gradient.
All rounds reuse one library and one plan.
"""

from collections.abc import Callable

import numpy as np

import codedcast
from codedcast.fields import Array

USERS, SHARDS, CLASSES, PIXELS = 8, 15, 10, 64
STEP = 2.0


@codedcast.subfunction
def gradient(shard: Array, model: Array) -> Array:
    """Of a softmax classifier's loss. A shard's rows are pixels, then a label."""
    pixels, labels = shard[:, :-1], shard[:, -1].astype(int)
    scores = pixels @ model
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    errors = odds / odds.sum(axis=1, keepdims=True) - np.eye(CLASSES)[labels]
    return np.asarray(pixels.T @ errors / len(shard))


def load() -> tuple[Array, list[Array], Array]:
    """The users' weights, shards that each hold few classes, and rows held out for testing."""
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    rows = np.column_stack([pixels / 16, labels])
    held_out = np.arange(len(rows)) % 5 == 0
    training = rows[~held_out]
    shards = np.array_split(training[np.argsort(training[:, -1], kind="stable")], SHARDS)
    weights = np.random.default_rng(0).dirichlet(np.full(SHARDS, 3.0), USERS)
    return weights, shards, rows[held_out]


def train(gradients_at: Callable[[Array], Array], rounds: int) -> Array:
    """Each user's model."""
    shared = np.zeros((PIXELS, CLASSES))
    for _ in range(rounds):
        shared = shared - STEP * gradients_at(shared).mean(axis=0)
    return np.asarray(shared - STEP * gradients_at(shared))


def train_coded(weights: Array, shards: list[Array], rounds: int, url: str | None = None) -> Array:
    plan = codedcast.plan(weights, capacity=8, fanout=8)
    with codedcast.connect(url) as cluster:

        def gradients_at(model: Array) -> Array:
            job = cluster.submit(weights, shards, gradient, params=model, plan=plan)
            return np.asarray(job.result())

        return train(gradients_at, rounds)


def train_directly(weights: Array, shards: list[Array], rounds: int) -> Array:
    return train(lambda at: np.tensordot(weights, [gradient(it, at) for it in shards], 1), rounds)


def accuracy(models: Array, rows: Array) -> Array:
    return np.asarray(((rows[:, :-1] @ models).argmax(axis=2) == rows[:, -1]).mean(axis=1))


def main() -> None:
    weights, shards, held_out = load()
    for name, trainer in ("coded", train_coded), ("direct", train_directly):
        print(
            f"{name:6} accuracy by user:", accuracy(trainer(weights, shards, 60), held_out).round(3)
        )


if __name__ == "__main__":
    main()
