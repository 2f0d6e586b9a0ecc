"""PyTorch tensors and JAX arrays, to and from NumPy. bfloat16 is that of ml_dtypes."""

from typing import Any

import numpy as np

from codedcast.data.values.kinds import Codec, library, type_name
from codedcast.errors import InputError
from codedcast.fields import Array
from codedcast.fields.checks import widened

_LIBRARIES = {"torch.Tensor": "torch", "torch.Parameter": "torch", "jaxlib.ArrayImpl": "jax"}


def tensor_library(value: object) -> str | None:
    """Whether the value is an array of "torch" or of "jax"."""
    return _LIBRARIES.get(type_name(value))


def to_numpy(tensor: Any) -> Array:
    """The tensor's values, which may share its memory."""
    try:
        if tensor_library(tensor) != "torch":
            return np.asarray(tensor)
        name = str(tensor.dtype).removeprefix("torch.")
        if not name.startswith(("bfloat", "float8")):
            return np.asarray(tensor.numpy(force=True))
        bits = tensor.detach().view(getattr(library("torch"), f"int{8 * tensor.itemsize}"))
        return np.asarray(bits.numpy(force=True).view(getattr(library("ml_dtypes"), name)))
    except (TypeError, RuntimeError, AttributeError) as error:
        raise InputError(f"this tensor is not a dense array of numbers: {error}") from None


def as_ordinary(value: Any) -> Any:
    """A tensor or an array of bfloat16 as an ordinary array, and anything else as it is."""
    value = to_numpy(value) if tensor_library(value) else value
    return widened(value) if isinstance(value, np.ndarray) else value


def from_numpy(array: Array, name: str) -> Any:
    """A tensor of the library called `name`. PyTorch's is on the CPU, and may share memory."""
    if name == "jax":
        converted = library("jax.numpy").asarray(array)
        if converted.dtype != array.dtype:
            raise InputError(f"JAX would narrow {array.dtype} here; set JAX_ENABLE_X64=1")
        return converted
    torch = library("torch")
    array = np.require(array, requirements=["WRITEABLE"])
    if array.dtype.type.__module__ != "ml_dtypes":
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def _split_torch(tensor: Any) -> list[Any]:
    return [to_numpy(tensor), tensor.requires_grad]


CODECS = {
    "torch.Tensor": Codec(
        _split_torch, lambda array, grad: from_numpy(array, "torch").requires_grad_(grad)
    ),
    "torch.Parameter": Codec(
        _split_torch,
        lambda array, grad: library("torch").nn.Parameter(from_numpy(array, "torch"), grad),
    ),
    "jaxlib.ArrayImpl": Codec(lambda it: [to_numpy(it)], lambda array: from_numpy(array, "jax")),
}
