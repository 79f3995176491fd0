"""The order between a kernel and its neighbours in the stream."""

from ..._emitter import current


def gdc_wait() -> None:
    """Waits until the kernels in front of this one have ended, and their writes are visible."""
    current().create("tile.wait_for_grids", (), [])


def gdc_launch_dependents() -> None:
    """Lets a dependent launch behind this kernel start, once every program has got here."""
    current().create("tile.launch_dependents", (), [])
