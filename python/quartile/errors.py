"""The exceptions that Quartile raises."""


class Error(Exception):
    """Base of every error that Quartile raises."""


class CompileError(Error):
    """A kernel cannot be compiled."""


class OutOfResources(CompileError):
    """A kernel needs more registers, shared or tensor memory than the GPU has."""


class LaunchError(Error):
    """A kernel cannot be launched with the given arguments."""


class SimulationError(Error):
    """A kernel did something illegal in the simulator."""
