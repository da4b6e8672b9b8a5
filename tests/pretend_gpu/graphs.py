"""Pretend CUDA graphs. As on a card, a replay repeats the captured kernels on the same memory, and runs no Python."""

import weakref
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from tests.pretend_gpu.placement import on_card, tensors_in

MASK_TYPES = (torch.bool, torch.uint8)


class Address:
    """Where a tensor lay during the capture. A graph keeps alive only what it has allocated itself."""

    def __init__(self, tensor, owned):
        storage = tensor.untyped_storage()
        self.storage = (lambda: storage) if owned else weakref.ref(storage)
        self.dtype, self.layout = tensor.dtype, (tensor.storage_offset(), tensor.shape, tensor.stride())

    def tensor(self):
        storage = self.storage()
        if storage is None:
            raise RuntimeError("an illegal memory access: the graph uses a tensor that was swapped for another")
        return torch.empty(0, dtype=self.dtype).set_(storage, *self.layout)


class Graph(TorchDispatchMode):
    """Records kernels while it is active. They do run, since their shapes are needed, but their effects are undone."""

    def __init__(self, card):
        super().__init__()
        self.card = card
        self.invalidated = False
        self.kernels = []
        self.allocated = set()  # storages
        self.overwritten = []  # each tensor from outside that a kernel wrote to, and what it held

    @contextmanager
    def capturing(self):
        random_state, self.card.capture = self.card.generator.get_state(), self
        try:
            with self:
                yield
        finally:
            self.card.capture = None
            self.card.generator.set_state(random_state)
            with torch._C.DisableTorchFunction(), torch.no_grad():
                while self.overwritten:
                    address, values = self.overwritten.pop()
                    if address.storage() is not None:
                        address.tensor().copy_(values)

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunction():
            inputs = tensors_in([args, list(kwargs.values())])
            self._check_shape(kernel, inputs)
            if kernel.is_view or torch.Tag.inplace_view in kernel.tags or not kernel._schema.name.startswith("aten"):
                return kernel(*args, **kwargs)
            for tensor in _written(kernel, args, kwargs):
                if tensor.untyped_storage() not in self.allocated:
                    self.overwritten.append((self._address(tensor), tensor.clone()))
            result = kernel(*args, **kwargs)
            old = {tensor.untyped_storage() for tensor in inputs}
            new = {n: tensor for n, tensor in enumerate(tensors_in(result)) if tensor.untyped_storage() not in old}
            self.allocated |= {tensor.untyped_storage() for tensor in new.values()}
            self.kernels.append((kernel, *tree_map_only(Tensor, self._address, (args, kwargs, new))))
            return result

    def replay(self):
        with torch._C.DisableTorchFunction(), torch.no_grad(), self.card.drawing():
            for kernel, *addresses in self.kernels:
                args, kwargs, outputs = tree_map_only(Address, Address.tensor, addresses)
                results = tensors_in(kernel(*args, **kwargs))
                for number, output in outputs.items():
                    output.copy_(results[number])

    def _address(self, tensor):
        return Address(tensor, owned=tensor.untyped_storage() in self.allocated or not on_card(tensor))

    def _check_shape(self, kernel, inputs):
        if kernel is torch.ops.aten.index.Tensor:
            depends_on_values = any(index.dtype in MASK_TYPES for index in inputs[1:])
        else:
            depends_on_values = torch.Tag.dynamic_output_shape in kernel.tags
        if depends_on_values:
            self.card.wait(f"the shape of {kernel} depends on values")
        if kernel is torch.ops.aten.resize_.default and inputs[0].untyped_storage() not in self.allocated:
            self.card.wait("the shape of a tensor from outside is changed")


def _written(kernel, args, kwargs):
    """The tensors that a kernel changes in place."""
    if "batch_norm" in kernel.__name__ and "backward" not in kernel.__name__:
        return tensors_in(args[3:5])  # the running statistics, of which its schema says nothing
    given = dict(zip((argument.name for argument in kernel._schema.arguments), args, strict=False)) | kwargs
    changed = [one.name for one in kernel._schema.arguments if one.alias_info and one.alias_info.is_write]
    return tensors_in([given.get(name) for name in changed])
