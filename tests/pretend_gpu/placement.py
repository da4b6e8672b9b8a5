"""Which tensors are on the pretend GPU, and the rules for mixing them with the host's."""

from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

DEVICE = torch.device("cuda", 0)
HOST = torch.device("cpu")

READS = {"item", "tolist", "equal", "allclose", "__bool__", "__float__", "__int__", "__index__", "__format__"}
TO_NUMPY = {"numpy", "__array__"}
MAY_MIX = {"__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "reshape_as"}
INDEXING = {"__getitem__", "__setitem__"}  # an index may be on the host
RANDOM = ("rand", "normal", "uniform", "bernoulli", "dropout", "multinomial", "pca_lowrank")  # parts of names


class Card:
    """The state that CUDA keeps for one device."""

    def __init__(self):
        self.generator = torch.Generator().manual_seed(12345)
        self.stream = None  # the default one
        self.capture = None  # the graph that is being captured
        self.waiting_is_an_error = False

    def wait(self, what):
        """The host waits for the device."""
        if self.capture:
            self.capture.invalidated = True
            raise RuntimeError(f"operation not permitted when stream is capturing: {what}")
        if self.waiting_is_an_error:
            raise RuntimeError(f"called a synchronizing CUDA operation: {what}")

    @contextmanager
    def drawing(self):
        """Random numbers come from the card's own generator, and the host's stays as it is."""
        host = torch.default_generator.get_state()
        torch.default_generator.set_state(self.generator.get_state())
        try:
            yield
        finally:
            self.generator.set_state(torch.default_generator.get_state())
            torch.default_generator.set_state(host)


def on_card(tensor):
    return getattr(tensor.untyped_storage(), "on_card", False)


def put_on_card(value):
    for tensor in tensors_in(value):
        tensor.untyped_storage().on_card = True
    return value


def tensors_in(value):
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


def is_card(device):
    return torch.device(device).type == DEVICE.type


class Placement(TorchFunctionMode):
    """Sees every call to torch, checks where its tensors are, and marks its results."""

    def __init__(self, card):
        super().__init__()
        self.card = card

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in ("to", "cpu", "cuda", "as_tensor") and isinstance(args[0], Tensor):
            return self._moved(name, args[0], args[1:], kwargs)
        if name == "copy_":
            if on_card(args[0]) != on_card(args[1]):
                self.card.wait("a copy between the host and the device")
            return function(*args, **kwargs)

        tensors = tensors_in([args, list(kwargs.values())])
        there = any(map(on_card, tensors))
        if there:
            self._check(name, tensors)
        if kwargs.get("device") is not None and name != "_parse_to":
            there = is_card(kwargs["device"])
            kwargs["device"] = HOST if there else kwargs["device"]
        if not there or name in MAY_MIX:
            return function(*args, **kwargs)
        if name in ("tensor", "as_tensor", "new_tensor"):
            self.card.wait("a copy from the host")
        if kwargs.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        with self.card.drawing() if any(part in name for part in RANDOM) else nullcontext():
            result = function(*args, **kwargs)
        if name == "as_tensor":
            result = result.clone()  # it would share an array's memory
        return put_on_card(result)

    def _check(self, name, tensors):
        if name in TO_NUMPY:
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first")
        if name in READS:
            self.card.wait(f"{name} reads a value")
        on_host = [tensor for tensor in tensors if tensor.ndim and not on_card(tensor)]
        if on_host and name in INDEXING and on_card(tensors[0]):
            self.card.wait("an index is copied from the host")
        elif on_host and name not in MAY_MIX:
            raise RuntimeError(f"Expected all tensors to be on the same device, but {name} found cuda:0 and cpu")

    def _attribute(self, getter, tensor):
        if not on_card(tensor):
            return getter(tensor)
        answers = {"device": DEVICE, "is_cuda": True, "is_cpu": False}
        name = getter.__self__.__name__
        return answers[name] if name in answers else put_on_card(getter(tensor))

    def _moved(self, name, tensor, args, kwargs):
        there = {"cpu": False, "cuda": True}.get(name, on_card(tensor))
        options = {key: value for key, value in kwargs.items() if key != "device"}
        for value in (*args, kwargs.get("device")):
            if isinstance(value, Tensor):
                there, options["dtype"] = on_card(value), value.dtype
            elif isinstance(value, torch.dtype):
                options["dtype"] = value
            elif isinstance(value, str | torch.device):
                there = is_card(value)
        if there != on_card(tensor):
            self.card.wait("a copy between the host and the device")
            options["copy"] = True
        result = tensor.to(HOST, **options)
        return put_on_card(result) if there else result
