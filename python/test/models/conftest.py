import pytest

import quartile as qt

torch = pytest.importorskip("torch")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def place(request):
    """A device of PyTorch. The host simulates Hopper, for which weights are packed."""
    if request.param == "cuda":
        yield "cuda"
    else:
        with qt.simulate("sm_90a"):
            yield "cpu"


@pytest.fixture
def hopper():
    with qt.simulate("sm_90a"):
        yield


@pytest.fixture
def compilations(monkeypatch):
    """The code of each new variant, by name and hash. Threads may ask for the same at once."""
    names, compile = set(), qt.JITFunction._compile

    def note(kernel, *arguments):
        variant = compile(kernel, *arguments)
        names.add((kernel.name, variant.compiled.hash))
        return variant

    monkeypatch.setattr(qt.JITFunction, "_compile", note)
    return names
