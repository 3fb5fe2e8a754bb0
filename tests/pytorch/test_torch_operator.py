"""`convlab.torch.conv2d` as PyTorch sees it: values, gradients, layouts, compilers and streams."""

import importlib

import numpy as np
import pytest

import convlab
from convlab.gpu import runtime
from convlab.ops import dispatch

torch = pytest.importorskip("torch", reason="needs the torch extra")
importlib.import_module("convlab.torch")  # it registers torch.ops.convlab
F = torch.nn.functional
CASES = [
    ((2, 3, 7, 8), (4, 3, 3, 3), {}),
    (
        (2, 4, 12, 9),
        (6, 2, 3, 4),
        {"stride": (3, 2), "padding": (1, 2), "dilation": 2, "groups": 2},
    ),
    ((2, 4, 6, 6), (8, 1, 3, 3), {"padding": [1], "groups": 4}),
    ((3, 6, 7), (2, 3, 2, 4), {"padding": "same", "dilation": (3, 2)}),
    ((2, 1, 5, 5), (3, 1, 1, 2), {"padding": "valid", "stride": 2}),
    ((0, 3, 5, 5), (2, 3, 3, 3), {}),
]


def leaves(x_shape, w_shape, device="cpu", dtype=torch.float32, last=(False, False)):
    torch.manual_seed(0)
    tensors = [torch.randn(size).to(device, dtype) for size in (x_shape, w_shape, w_shape[0])]
    for i in (0, 1):
        if last[i] and tensors[i].dim() == 4:
            tensors[i] = tensors[i].to(memory_format=torch.channels_last)
    return [tensor.requires_grad_() for tensor in tensors]


def with_gradients(function, tensors, **options):
    y = function(*tensors, **options)
    dy = (torch.arange(y.numel(), device=y.device) % 7 - 3).reshape(y.shape).to(y.dtype)
    return y, *torch.autograd.grad(y, tensors, dy)


def assert_as_pytorch(got, tensors, most=1e-5, **options):
    exact = [tensor.detach().cpu().double().requires_grad_() for tensor in tensors]
    for ours, theirs in zip(got, with_gradients(F.conv2d, exact, **options), strict=True):
        assert ours.shape == theirs.shape
        assert (ours.cpu() - theirs).norm() <= most * theirs.norm()


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("last", [(False, False), (True, True), (True, False), (False, True)])
@pytest.mark.parametrize(("x_shape", "w_shape", "options"), CASES)
def test_equals_pytorch_and_keeps_its_layout(x_shape, w_shape, options, last, device):
    tensors = leaves(x_shape, w_shape, device, last=last)
    got = with_gradients(convlab.torch.conv2d, tensors, **options)
    assert_as_pytorch(got, tensors, **options)
    if len(x_shape) == 4:
        layout = torch.channels_last if any(last) else torch.contiguous_format
        assert got[0].is_contiguous(memory_format=layout)


@pytest.mark.parametrize(
    ("dtype", "most"), [(torch.float64, 1e-14), (torch.float16, 1e-3), (torch.bfloat16, 8e-3)]
)
def test_other_types(dtype, most, device):
    tensors = leaves(*CASES[1][:2], device, dtype)
    got = with_gradients(convlab.torch.conv2d, tensors, **CASES[1][2])
    assert {tensor.dtype for tensor in got} == {dtype}
    assert_as_pytorch(got, tensors, most, **CASES[1][2])


@pytest.mark.gpu
@pytest.mark.parametrize("compiled", [False, True])
def test_tf32_follows_pytorchs_switch_even_after_compiling(compiled, cuda_device):
    if runtime.gpu().compute_capability < 80:
        pytest.skip("needs Ampere or newer")
    tensors = leaves((8, 64, 28, 28), (64, 64, 3, 3), cuda_device, last=(True, True))
    torch.compiler.reset()
    function = torch.compile(convlab.torch.conv2d, fullgraph=True, disable=not compiled)
    exact = with_gradients(function, tensors)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=True):
        rounded = with_gradients(function, tensors)
    assert_as_pytorch(exact, tensors)
    assert_as_pytorch(rounded, tensors, 1e-3)
    assert (rounded[0] - exact[0]).norm() > 1e-4 * exact[0].norm()


def test_both_spellings_of_the_switch_are_read():
    from convlab.torch.operators import _allows_tf32

    cudnn = torch.backends.cudnn
    for allowed in True, False:
        with cudnn.flags(allow_tf32=allowed):
            assert _allows_tf32() == allowed
            if hasattr(cudnn, "conv"):
                cudnn.conv.fp32_precision = "ieee" if allowed else "tf32"
                assert _allows_tf32() != allowed
                cudnn.allow_tf32 = allowed  # PyTorch cannot leave the block while the two differ


def test_slices_and_expanded_gradients(device):
    x, w, bias = leaves((2, 4, 9, 9), (3, 3, 3, 3), device)
    for function in (F.conv2d, convlab.torch.conv2d):
        y = function(x[1:, 1:, ::2].transpose(2, 3), w, bias[:1].expand(3))
        found = y, *torch.autograd.grad(y.sum(), (x, w, bias))
        if function is F.conv2d:
            expected = found
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def test_it_can_be_differentiated_twice():
    tensors = leaves((1, 2, 4, 3), (2, 1, 2, 2), dtype=torch.float64)

    def function(*tensors):
        return convlab.torch.conv2d(*tensors, (2, 1), 1, groups=2, method="numpy")

    assert torch.autograd.gradcheck(function, tensors, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, tensors, fast_mode=True)


@pytest.mark.parametrize("last", [False, True])
def test_opcheck(last, device):
    x, w, bias = leaves((2, 4, 6, 5), (6, 2, 3, 3), device, last=(last, last))
    options = (2, 1), (1, 0), (1, 1), 2, "auto", last
    dy = torch.randn(2, 6, 3, 3, device=device, requires_grad=True)
    torch.library.opcheck(torch.ops.convlab.conv2d, (x, w, bias, *options))
    if last:
        torch.library.opcheck(torch.ops.convlab.conv2d_grad_input, (dy, w, x.shape, *options))
        torch.library.opcheck(torch.ops.convlab.conv2d_grad_weight, (x, dy, w.shape, *options))
    else:
        torch.library.opcheck(torch.ops.convlab.conv2d, (x[:, :2].detach(), w))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_narrows_all_but_float64(dtype, device):
    tensors = leaves(*CASES[0][:2], device)
    with torch.autocast(device, dtype):
        got = with_gradients(convlab.torch.conv2d, tensors)
        assert convlab.torch.conv2d(*(t.double() for t in tensors)).dtype == torch.float64
    assert [tensor.dtype for tensor in got] == [dtype] + 3 * [torch.float32]
    assert_as_pytorch(got, tensors, 2 * torch.finfo(dtype).eps)


def test_it_compiles_whole_for_any_size(device):
    def function(x, w, bias):
        return 2 * convlab.torch.conv2d(x / 2, w, bias / 2, padding="same")

    torch.compiler.reset()
    backend = "inductor" if device == "cuda" else "aot_eager"  # Inductor would need a C++ compiler
    compiled = torch.compile(function, fullgraph=True, backend=backend)
    for size in (6, 9):
        tensors = leaves((2, 3, size, 8), (4, 3, 3, 3), device, last=(True, False))
        assert_as_pytorch(with_gradients(compiled, tensors), tensors, padding=1)


@pytest.mark.parametrize("last", [False, True])
def test_the_kernel_gets_the_tensors_own_memory(last, device, monkeypatch):
    x, w, bias = leaves((2, 8, 6, 6), (8, 8, 3, 3), device, last=(last, last))
    seen, plans = [], {}
    monkeypatch.setattr(dispatch, "_plans", plans)
    convlab.torch.conv2d(x, w, bias)
    (plan,) = plans.values()
    assert plan.place == ("gpu" if device == "cuda" else "cpu")
    plan.fill = lambda y, **operands: seen.extend((y, *operands.values()))
    y = convlab.torch.conv2d(x, w, bias)
    addresses = [a.data.ptr if runtime.is_cupy(a) else a.ctypes.data for a in seen]
    assert addresses == [tensor.data_ptr() for tensor in (y, x, w, bias)]
    assert seen[0].flags.c_contiguous and seen[1].flags.c_contiguous


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["auto", "direct", "cudnn"])
def test_it_runs_on_the_current_stream(method, cuda_device):
    if method not in ("auto", *convlab.methods()):
        pytest.skip("needs cuDNN")
    tensors = leaves((2, 32, 9, 9), (32, 32, 3, 3), cuda_device)
    with_gradients(convlab.torch.conv2d, tensors, method=method)
    late = torch.zeros_like(tensors[0], requires_grad=True)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)  # a kernel on any other stream would read the zeros
        late.data.copy_(tensors[0])
        fresh = [late, *(t.detach().requires_grad_() for t in tensors[1:])]
        got = with_gradients(convlab.torch.conv2d, fresh, method=method)
    torch.cuda.synchronize()
    assert_as_pytorch(got, tensors)


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "most"), [(torch.float32, 1e-5), (torch.float16, 1e-3)])
def test_a_cuda_graph_replays_both_passes(dtype, most, cuda_device):
    tensors = leaves((4, 64, 14, 14), (64, 64, 3, 3), cuda_device, dtype)
    with_gradients(convlab.torch.conv2d, [t.detach().requires_grad_() for t in tensors], stride=2)
    pool, graph = runtime.cupy().get_default_memory_pool(), torch.cuda.CUDAGraph()
    pool.free_all_blocks()
    held = pool.total_bytes()
    with torch.cuda.graph(graph):
        got = with_gradients(convlab.torch.conv2d, tensors, stride=2)
    assert pool.total_bytes() == held  # the workspace is PyTorch's
    for tensor in tensors:
        tensor.data.normal_()
    graph.replay()
    assert_as_pytorch(got, tensors, most, stride=2)


X, W = torch.ones(1, 2, 5, 5), torch.ones(3, 2, 3, 3)


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ((np.ones((1, 2, 5, 5)), W), {}, "input must be a tensor, not ndarray"),
        ((X[0, 0], W), {}, r"shapes are \(5, 5\) and \(3, 2, 3, 3\)"),
        ((X[:, :1], W), {}, "x has 1 channels .* w expects 2"),
        ((X[..., :1], W), {}, "w is larger than x"),
        ((X, W, torch.ones(2)), {}, r"bias must have shape \(3,\).* not \(2,\)"),
        ((X, W.double()), {}, "torch.float32 on cpu, torch.float64 on cpu"),
        ((X.long(), W.long()), {}, "one floating type .* torch.int64"),
        ((X, W), {"stride": 0}, "stride must be at least 1"),
        ((X, W), {"groups": 1.0}, "groups must be an integer"),
        ((X, W), {"padding": "same", "stride": 2}, "needs stride 1"),
        ((X, W), {"padding": "full"}, 'padding must be "same", "valid" or integers, not .full'),
        ((X, W), {"method": "fast"}, "method must be one of auto, loops"),
    ],
)
def test_bad_arguments_are_named(args, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        convlab.torch.conv2d(*args, **options)


def test_forward_mode_is_refused_and_never_zero():
    with pytest.raises(convlab.Unsupported, match="weight carries a tangent"):
        torch.func.jvp(lambda w: convlab.torch.conv2d(X, w), (W,), (W,))
