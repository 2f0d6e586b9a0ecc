"""Codecs for random generators, which travel as their state."""

import random
from typing import Any

import numpy as np

from codedcast.data.values.kinds import Codec, library, refuse

_BIT_GENERATORS = "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"


def _bits(state: dict[str, Any], sequence: Any = None) -> Any:
    if state["bit_generator"] not in _BIT_GENERATORS:
        refuse(f"a {state['bit_generator']} generator", "give its seed")
    bits = getattr(np.random, state["bit_generator"])(sequence)
    bits.state = state
    return bits


def _join_legacy(state: dict[str, Any]) -> object:
    legacy = np.random.RandomState(_bits(state))
    legacy.set_state(state)
    return legacy


def _join_python(state: tuple[Any, ...]) -> object:
    generator = random.Random()
    generator.setstate(state)
    return generator


CODECS = {
    "numpy.Generator": Codec(
        lambda it: [it.bit_generator.state, it.bit_generator.seed_seq],
        lambda state, sequence: np.random.Generator(_bits(state, sequence)),
    ),
    "numpy.SeedSequence": Codec(
        lambda it: [it.state], lambda state: np.random.SeedSequence(**state)
    ),
    "numpy.RandomState": Codec(lambda it: [it.get_state(legacy=False)], _join_legacy),
    "random.Random": Codec(lambda it: [it.getstate()], _join_python),
    "torch.Generator": Codec(
        lambda it: [it.get_state(), str(it.device)],
        lambda state, device: library("torch").Generator(device).set_state(state),
    ),
}
