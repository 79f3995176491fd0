"""The exceptions that Quartile raises."""


class Error(Exception):
    """Base of every error that Quartile raises."""


class CompileError(Error):
    """A kernel cannot be compiled."""


class OutOfResources(CompileError):
    """A kernel needs more registers, shared or tensor memory than the GPU has."""


class StaticAssertionError(CompileError):
    """A condition that a kernel asserts at compile time does not hold."""


class AssemblerError(CompileError):
    """`ptxas` refuses a kernel."""


class LaunchError(Error):
    """A kernel cannot be launched with the given arguments."""


class ArgumentError(LaunchError, ValueError):
    """An argument of a host function has the wrong shape, dtype, device or value."""


class SimulationError(Error):
    """A kernel did something illegal in the simulator."""


class CheckpointError(Error, ValueError):
    """A checkpoint is damaged, or quantised in a way that Quartile does not know."""


class CheckpointWarning(UserWarning):
    """A checkpoint loads, but part of it is left out or can be read in two ways."""
