import pytest

import quartile as qt

torch = pytest.importorskip("torch")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def place(request):
    """A device of PyTorch. The host simulates Hopper, for which weights are packed."""
    torch.manual_seed(0)
    if request.param == "cuda":
        yield "cuda"
    else:
        with qt.simulate("sm_90a"):
            yield "cpu"


@pytest.fixture
def hopper():
    torch.manual_seed(0)
    with qt.simulate("sm_90a"):
        yield


@pytest.fixture
def compilations(monkeypatch):
    """The names of the kernels that get a new variant."""
    names, compile = [], qt.JITFunction._compile

    def note(kernel, *arguments):
        names.append(kernel.name)
        return compile(kernel, *arguments)

    monkeypatch.setattr(qt.JITFunction, "_compile", note)
    return names
