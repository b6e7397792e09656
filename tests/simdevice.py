"""A simulated accelerator, "sim", for a torch (2.10) that has only a CPU.

    python tests/simdevice.py -m spdl_d2 train IMAGES --out RUN MODEL.DEVICE sim
    python tests/simdevice.py tools/train_net.py --config-file FILE MODEL.DEVICE sim
    simdevice.install()  # once per process; it cannot be undone

Like CUDA it refuses mixed devices, .numpy() and CPU generators; autocast follows CUDA's lists; and
torch.save marks its tensors "cuda:0". COUNTS has the kernels, uploads and waits so far.
It knows nothing of CUDA's own kernels, memory, NCCL, or code behind `if device == "cuda"`.
"""

import copy
import runpy
import sys
from collections import Counter
from functools import partial

import torch
from torch.utils import _foreach_utils, backend_registration
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

aten = torch.ops.aten
COUNTS = Counter()
_LIBRARIES, _SAVED = [], {}
_COPIES = (aten._to_copy, aten.copy_, aten._copy_from)
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
_WAITS = (aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.equal)
_PRODUCTS = (
    aten.convolution,
    aten.convolution_backward,
    aten.mm,
    aten.bmm,
    aten.addmm,
    aten.baddbmm,
)
_FACTORIES = """
    empty.memory_format empty_strided zeros ones full scalar_tensor arange arange.start
    arange.start_step eye eye.m rand rand.generator randn randn.generator randperm _to_copy
""".split()  # noqa: SIM905
# From ATen/autocast_mode.h: those of CUDA's lists that a detector is likely to meet.
_LOWER = """
    conv2d linear matmul mm bmm addmm baddbmm einsum scaled_dot_product_attention
""".split()  # noqa: SIM905
_FLOAT = """
    layer_norm group_norm softmax.int log_softmax.int exp log log2 rsqrt reciprocal softplus
    pow.Tensor_Scalar pow.Tensor_Tensor sum sum.dim_IntList cumsum nll_loss smooth_l1_loss
    l1_loss mse_loss binary_cross_entropy_with_logits upsample_bicubic2d upsample_nearest2d
""".split()  # noqa: SIM905


class SimTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, host):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, host.shape, host.stride(), host.storage_offset(), dtype=host.dtype, device="sim:0"
        )
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _run(op, *args, **(kwargs or {}))

    def __repr__(self):
        return f"sim:{self.host!r}"

    def numpy(self, *, force=False):
        if force:
            return self.detach().cpu().numpy()
        raise TypeError("can't convert sim:0 device type tensor to numpy. Use Tensor.cpu() first.")

    def tolist(self):
        return self.detach().cpu().tolist()

    def __deepcopy__(self, memo):
        twin = SimTensor(self.host.clone()).requires_grad_(self.requires_grad)
        twin.__dict__.update(copy.deepcopy({k: x for k, x in vars(self).items() if k != "host"}))
        return twin

    def __reduce_ex__(self, protocol):
        host = self.host.clone()
        _SAVED[host.untyped_storage()._cdata] = host
        return host.__reduce_ex__(protocol)


def _check(op, args, kwargs):
    checked = [args, kwargs]
    if op.overloadpacket in _INDEXING and isinstance(args[0], SimTensor):
        indices = [x for x in args[1] if x is not None]  # These may be on the CPU.
        COUNTS["uploads"] += sum(x.is_cpu for x in indices)
        COUNTS["waits"] += sum(x.dtype == torch.bool and not x.is_cpu for x in indices)
        checked = [args[0], args[2:]]
    written = (
        args and op._schema.is_mutable and isinstance(args[0], torch.Tensor) and args[0].is_cpu
    )
    for x in tree_leaves(checked):
        if isinstance(x, torch.Generator):
            raise RuntimeError(f"{op}: Expected a 'sim' device type for generator but found 'cpu'")
        if isinstance(x, torch.Tensor) and x.is_cpu and (x.dim() or written):
            raise RuntimeError(
                f"{op}: Expected all tensors on the same device, found sim:0 and cpu"
            )


def _compute(op, args, kwargs):
    """Products of bfloat16 go through float32, in which many CPUs are a hundred times faster."""
    if op.overloadpacket in _PRODUCTS and not op._schema.is_mutable:
        tensors = [x for x in args if isinstance(x, torch.Tensor)]
        if all(x.dtype == torch.bfloat16 for x in tensors):
            result = op(*tree_map_only(torch.Tensor, torch.Tensor.float, args), **kwargs)
            return tree_map_only(torch.Tensor, torch.Tensor.bfloat16, result)
    return op(*args, **kwargs)


def _run(op, *args, **kwargs):
    device = kwargs.get("device")
    leaving = device is not None and torch.device(device).type != "sim"
    if op.overloadpacket in _COPIES:
        source = args[1] if op.overloadpacket is aten.copy_ else args[0]
        if op.overloadpacket is not aten._to_copy:
            leaving = (args[0] if op.overloadpacket is aten.copy_ else args[1]).is_cpu
        COUNTS["waits" if leaving else "uploads" if source.is_cpu else "kernels"] += 1
    else:
        _check(op, args, kwargs)
        COUNTS["waits" if op.overloadpacket in _WAITS else "kernels"] += not op.is_view
    if op.overloadpacket is aten._copy_from:
        op, args = aten.copy_.default, (args[1], args[0])
    if device is not None:
        kwargs = kwargs | {"device": torch.device("cpu")}
    hosts, options = tree_map_only(SimTensor, lambda x: x.host, (args, kwargs))
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        result = _compute(op, hosts, options)
    if op._schema.is_mutable and isinstance(result, torch.Tensor):
        target = kwargs.get("out", args[0] if args else None)
        if isinstance(target, SimTensor) and target.shape != result.shape:
            with torch._C._DisableTorchDispatch():  # squeeze_ and its kind.
                target.data = SimTensor(result)
        return target
    return result if leaving else tree_map_only(torch.Tensor, SimTensor, result)


def _overload(name):
    packet, _, overload = name.partition(".")
    return getattr(getattr(aten, packet), overload or "default")


def _autocast_kernel(op, dtype):
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastPrivateUse1)

    def cast(x):
        eligible = isinstance(x, SimTensor) and x.is_floating_point() and x.dtype != torch.float64
        return x.to(dtype or torch.get_autocast_dtype("sim")) if eligible else x

    def kernel(*args, **kwargs):
        with torch._C._ExcludeDispatchKeyGuard(keys):
            if op is aten.binary_cross_entropy.default:
                raise RuntimeError("binary_cross_entropy is unsafe to autocast.")
            return op(*tree_map(cast, args), **tree_map(cast, kwargs))

    return kernel


class _Module(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


def install():
    if _LIBRARIES:
        return
    backend_registration._setup_privateuseone_for_python_backend("sim", _Module())
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    _foreach_utils._foreach_supported_types.append(SimTensor)  # As on CUDA, lists go in one call.
    kernels, rest = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    _LIBRARIES.extend([kernels, rest])
    rest.fallback(_run, "PrivateUse1")
    for name in _FACTORIES:
        kernels.impl(name, partial(_run, _overload(name)), "PrivateUse1")
    if not torch._C._dispatch_has_backend_fallback(torch._C.DispatchKey.AutocastPrivateUse1):
        rest.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    policy = dict.fromkeys([*_LOWER, "binary_cross_entropy"]) | dict.fromkeys(_FLOAT, torch.float32)
    for name, dtype in policy.items():
        kernels.impl(name, _autocast_kernel(_overload(name), dtype), "AutocastPrivateUse1")
    torch.serialization.register_package(
        1,
        lambda storage: "cuda:0" if _SAVED.pop(storage._cdata, None) is not None else None,
        lambda storage, location: None,
    )


if __name__ == "__main__":
    install()
    as_module = sys.argv[1] == "-m"
    sys.argv = sys.argv[1 + as_module :]
    (runpy.run_module if as_module else runpy.run_path)(sys.argv[0], run_name="__main__")
