from collections.abc import Sequence

class SourceLocation:
    file: bytes
    line: int
    column: int
    end_line: int
    end_column: int
    def __init__(
        self, file: bytes, line: int, column: int, end_line: int, end_column: int, /
    ) -> None: ...

class Severity:
    name: str

class Diagnostic:
    severity: Severity
    message: bytes
    locations: list[SourceLocation]
    notes: list[Diagnostic]

class Builder:
    MODULE_BLOCK: int
    def add_location(self, range: SourceLocation, caller: int | None, /) -> int: ...
    def name_location(self, location: int, name: str, /) -> int: ...
    def add_block(self, types: Sequence[str], locations: Sequence[int], /) -> int | None: ...
    def get_arguments(self, block: int, /) -> list[int]: ...
    def create(
        self,
        block: int,
        location: int,
        name: str,
        operands: Sequence[int],
        types: Sequence[str] | None,
        attributes: dict[str, str],
        regions: Sequence[int],
        /,
    ) -> list[int] | None: ...
    def get_shape(self, value: int, /) -> list[int]: ...
    def format_float(self, value: float, type: str, /) -> str | None: ...
    def finish(self) -> str | None: ...
    def take_diagnostics(self) -> list[Diagnostic]: ...

class Compilation:
    succeeded: bool
    ptx: str
    manifest: str
    stages: dict[str, str]
    diagnostics: list[Diagnostic]

def compile(ir: str, target: str, keep_stages: bool, /) -> Compilation: ...
def get_target_names() -> list[str]: ...
