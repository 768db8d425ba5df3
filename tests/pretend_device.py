"""A pretend accelerator, which computes on the CPU and is as strict as a GPU about devices.

It is PyTorch's PrivateUse1 backend. Installing it changes the whole process, so the tests that use
it run in one of their own.
"""

from functools import partial

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

import evenhand as eh

NAME = "pretend"
aten = torch.ops.aten
_COPIES = (aten.copy_, aten._to_copy)
# As on CUDA, these take their indices from the host too.
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, host):
        layout = host.shape, host.stride(), host.storage_offset()
        made = cls._make_wrapper_subclass(cls, *layout, dtype=host.dtype, device=f"{NAME}:0")
        made.host = host
        return made

    def __repr__(self):
        return f"OnDevice({self.host})"

    def tolist(self):
        return self.host.tolist()

    def numpy(self, **_):
        raise TypeError("Cannot convert a tensor on the device to numpy: copy it to the host.")

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        kwargs, packet = kwargs or {}, func.overloadpacket
        checked = (args[0], *args[2:]) if packet in _INDEXING else (args, kwargs)
        on_host = any(type(x) is torch.Tensor and x.ndim for x in tree_leaves(checked))
        if on_host and packet not in _COPIES:
            raise RuntimeError(f"{func} got tensors on the device and on the host.")
        target = kwargs.get("device")
        own = kwargs | ({"device": torch.device("cpu")} if target else {})
        host, own = tree_map_only(cls, lambda tensor: tensor.host, (args, own))
        found = func(*host, **own)
        if (target and target.type != NAME) or (packet is aten.copy_ and type(args[0]) is not cls):
            return found
        wrapped = tree_map(lambda x: cls(x) if isinstance(x, torch.Tensor) else x, found)
        return return_and_correct_aliasing(func, args, kwargs, wrapped)


def _empty(size, stride=None, *, dtype=None, **_):
    made = (
        torch.empty_strided(size, stride, dtype=dtype) if stride else torch.empty(size, dtype=dtype)
    )
    return OnDevice(made)


def _copy_from(source, target, non_blocking=False):
    getattr(target, "host", target).copy_(getattr(source, "host", source))
    return target


def _on_the_host(make, *args, dtype=None, **_):
    return OnDevice(make(*args, dtype=dtype))


def install():
    _setup_privateuseone_for_python_backend(NAME)
    torch.library.impl("aten::empty.memory_format", "PrivateUse1", _empty)
    torch.library.impl("aten::empty_strided", "PrivateUse1", _empty)
    torch.library.impl("aten::_copy_from", "PrivateUse1", _copy_from)
    for name in ("arange", "arange.start", "arange.start_step", "eye"):
        make = partial(_on_the_host, getattr(torch, name.partition(".")[0]))
        torch.library.impl(f"aten::{name}", "PrivateUse1", make)


def load(folder):
    torch.__future__.set_swap_module_params_on_conversion(True)  # tied weights stay tied
    try:
        return eh.load(folder, device=NAME)
    finally:
        torch.__future__.set_swap_module_params_on_conversion(False)
