"""A pretend accelerator, which computes on the CPU and is as strict as a GPU about devices.

It is PyTorch's PrivateUse1 backend. Installing it changes the whole process, so the tests that use
it run in one of their own.
"""

from contextlib import nullcontext
from functools import partial

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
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
        checked = (args[0], *args[2:]) if packet in _INDEXING else (*args, *kwargs.values())
        if packet not in _COPIES and _any_on_host(checked):
            raise RuntimeError(f"{func} got tensors on the device and on the host.")
        target = kwargs.get("device")
        own = kwargs | ({"device": torch.device("cpu")} if target else {})
        found = func(*_unwrapped(args), **{key: _unwrapped(each) for key, each in own.items()})
        if (target and target.type != NAME) or (packet is aten.copy_ and type(args[0]) is not cls):
            return found
        # As on a real device, a view is an inference tensor only if its base is one.
        is_plain_view = func.is_view and not args[0].is_inference()
        with torch.inference_mode(False) if is_plain_view else nullcontext():
            wrapped = _wrapped(found)
        return return_and_correct_aliasing(func, args, kwargs, wrapped)


# These three run at every operation, where torch's pytree functions would take most of the time.
def _any_on_host(given):
    if isinstance(given, list | tuple):
        return any(map(_any_on_host, given))
    return type(given) is torch.Tensor and given.ndim > 0


def _unwrapped(given):
    if isinstance(given, list | tuple):
        return type(given)(map(_unwrapped, given))
    return given.host if isinstance(given, OnDevice) else given


def _wrapped(found):
    if isinstance(found, list | tuple):
        return type(found)(map(_wrapped, found))
    return OnDevice(found) if isinstance(found, torch.Tensor) else found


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
