import importlib.util

import numpy as np
import pytest
from hypothesis import settings
from numba_ptx import ptx_of

import convlab
from convlab import simulator
from convlab.gpu import runtime
from convlab.simulator.cpp.compiler import COMPILERS, NoCompiler
from convlab.simulator.numba.arguments import bind

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not runtime.has_gpu():
        pytest.skip("needs an NVIDIA GPU and a CUDA extra")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except NoCompiler:
        pytest.skip("needs the cpp extra")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=COMPILERS)
def cpp_compiler(request, monkeypatch):
    """Run the test with each of the C++ compilers."""
    if not COMPILERS[request.param].is_installed():
        pytest.skip(f"needs {request.param}")
    monkeypatch.setenv("CONVLAB_COMPILER", request.param)
    return request.param


@pytest.fixture
def traces(cpp_compiler, monkeypatch):
    """Every simulated launch is traced, and must have no finding."""
    found = []

    def traced(kernel, grid, block, args, shared_bytes):
        found.append(convlab.trace(kernel)[grid, block, 0, shared_bytes](*args))
        assert not found[-1].findings

    monkeypatch.setattr(simulator, "launch", traced)
    yield found
    assert found


@pytest.fixture
def also_compiled(monkeypatch):
    """Numba must take each simulated kernel too, and the simulator must not say otherwise."""
    launch = simulator.launch

    def launch_and_compile(kernel, grid, block, args, shared_bytes):
        launch(kernel, grid, block, args, shared_bytes)
        ptx_of(kernel, args)
        assert not bind(kernel, args)[0].warnings

    if importlib.util.find_spec("numba_cuda") and not runtime.has_gpu():
        monkeypatch.setattr(simulator, "launch", launch_and_compile)
