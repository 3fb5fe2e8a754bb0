"""Tensors given to what takes arrays: `conv2d`, a launch and `trace`."""

import subprocess
import sys

import pytest

import convlab
from convlab import cuda

torch = pytest.importorskip("torch", reason="needs the torch extra")


@cuda.jit
def double(x, y):
    y[cuda.grid(1)] = 2 * x[cuda.grid(1)]


SOURCE = "__global__ void twice(const float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }"


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(
    "kernel", [double, convlab.RawKernel(SOURCE, "twice")], ids=["numba", "cpp"]
)
def test_a_kernel_writes_into_a_cpu_tensor(kernel, traced):
    if kernel is not double:
        pytest.importorskip("cuda.bindings", reason="needs a C++ compiler")
    launch = (convlab.trace(kernel) if traced else kernel)[1, 4]
    x, y = torch.arange(4.0, requires_grad=True), torch.zeros(4)
    with pytest.raises(TypeError, match="argument 1 is a tensor that needs a grad.*convlab.torch"):
        launch(x, y)
    launch(x.detach(), y)
    assert y.tolist() == [0, 2, 4, 6]


def test_conv2d_takes_a_layers_weight_unless_it_needs_a_gradient(device):
    layer, x = torch.nn.Conv2d(2, 3, 3, device=device), torch.randn(1, 2, 5, 5, device=device)
    with pytest.raises(
        TypeError, match="w is a tensor that needs a gradient.*convlab.torch.conv2d"
    ):
        convlab.conv2d(x, layer.weight)
    with torch.no_grad():
        out = torch.empty(1, 3, 3, 3, device=device)
        convlab.conv2d(x, layer.weight, layer.bias, out=out)
        torch.testing.assert_close(out, layer(x))


def test_a_bfloat16_tensor_is_read_and_written_where_it_lies(device):
    x = (torch.arange(6.0, device=device) * 2**20).bfloat16().reshape(1, 1, 2, 3).mT
    out = torch.zeros(1, 1, 3, 2, dtype=x.dtype, device=device)
    convlab.conv2d(x, torch.full_like(x[..., :1, :1], 2), out=out)
    assert torch.equal(out, 2 * x)


def test_nothing_else_imports_pytorch():
    script = "import sys, convlab.cli.bench, convlab.resnet; from convlab import *"
    subprocess.run(
        [sys.executable, "-c", f"{script}; assert 'torch' not in sys.modules"], check=True
    )
