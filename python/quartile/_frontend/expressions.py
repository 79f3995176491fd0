"""Evaluating expressions: in Python where all is known, and into IR where it is not."""

from __future__ import annotations

import ast
import contextlib
import difflib
import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .. import language as tl
from ..errors import CompileError
from ..language._constexpr import unwrap
from ..language._emitter import Location, current
from ..language._extensions import Aggregate
from ..language._operators import logical_and, logical_or
from ..language._program import unroll
from ..language._scaled_views import note_attribute
from ..language._settings import current_settings
from ..language._tensor import Structure, to_tensor
from . import host
from .regions import Branches
from .source import KernelSource, Slot, read_slot
from .values import Mismatch, materialize

MAX_STEPS = 250_000

_SYNTAX_NAMES = {
    "AsyncFunctionDef": "a nested function",
    "ClassDef": "a class",
    "Delete": "`del`",
    "Dict": "a dict",
    "DictComp": "a dict",
    "FunctionDef": "a nested function",
    "ImportFrom": "`import`",
    "Set": "a set",
    "SetComp": "a set",
    "Starred": "`*` in this position",
    "YieldFrom": "`yield`",
}


@dataclass(frozen=True)
class Unbound:
    """Stands for a variable that cannot be read, and says why."""

    reason: str


class Budget:
    """Bounds the compile-time work on one kernel, which need not emit anything."""

    def __init__(self) -> None:
        self._steps = 0

    def spend(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise CompileError(
                f"compile-time evaluation takes more than {MAX_STEPS} steps; unroll less"
            )


def unsupported(node: ast.AST) -> CompileError:
    kind = type(node).__name__
    return CompileError(
        f"{_SYNTAX_NAMES.get(kind, f'`{kind.lower()}`')} is not supported in a kernel"
    )


class Evaluator:
    """The variables of one call of a `jit` function, and the expressions over them."""

    def __init__(
        self,
        kernel: KernelSource,
        function: KernelSource,
        variables: dict[str, Any],
        caller: Location | None,
        budget: Budget,
    ) -> None:
        self.variables = variables
        self._kernel = kernel
        self._function = function
        self._caller = caller
        self._budget = budget

    @contextlib.contextmanager
    def at(self, node: ast.stmt | ast.expr) -> Iterator[None]:
        """Attributes ops and errors to `node`. An error leaves the location in place."""
        emitter = current()
        outer, emitter.location = emitter.location, self._function.locate(node, self._caller)
        self._budget.spend()
        yield
        emitter.location = outer

    def evaluate(self, node: ast.expr) -> Any:
        with self.at(node):
            visit = getattr(self, f"_visit_{type(node).__name__}", None)
            if visit is None:
                raise unsupported(node)
            return visit(node)

    def assign(self, target: ast.expr, value: Any) -> None:
        with self.at(target):
            if isinstance(target, ast.Name):
                self.variables[target.id] = value
            elif isinstance(target, ast.Tuple | ast.List):
                items = unroll(value)
                if len(items) != len(target.elts):
                    raise CompileError(f"cannot unpack {len(items)} values into {len(target.elts)}")
                for element, item in zip(target.elts, items, strict=True):
                    self.assign(element, item)
            else:
                raise CompileError("only names can be assigned to; use tl.store or tl.where")

    def _read_from_host(self, slot: Slot, name: str) -> Any:
        """Reads a value, and notes that the kernel is stale once it is rebound."""
        value = read_slot(*slot)
        self._kernel.depend_on(slot)
        if isinstance(value, list | dict | set) or hasattr(type(value), "__setitem__"):
            raise CompileError(
                f"`{name}` is a {type(value).__name__}, which could change unnoticed; "
                "pass it as an argument, or make it a tuple"
            )
        return unwrap(value)

    def _visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _visit_Name(self, node: ast.Name) -> Any:
        if node.id in self.variables:
            value = self.variables[node.id]
            if isinstance(value, Unbound):
                raise CompileError(f"`{node.id}` {value.reason}")
            return value
        if slot := self._function.find(node.id):
            return self._read_from_host(slot, node.id)
        close = difflib.get_close_matches(node.id, list(self.variables), n=1)
        hint = f"; did you mean `{close[0]}`?" if close else ""
        raise CompileError(f"`{node.id}` is not defined{hint}")

    def _visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        value = materialize(self.evaluate(node.value))
        self.assign(node.target, value)
        return value

    def _visit_Attribute(self, node: ast.Attribute) -> Any:
        owner, name = self.evaluate(node.value), node.attr
        if not hasattr(owner, name):
            # A constexpr has a `value`, and a number the methods of a scalar.
            if name == "value" and not host.is_dynamic(owner):
                return host.to_constant(owner)
            is_plain = not isinstance(owner, Structure | tuple | list)
            if name == "type" and is_plain and current_settings().follows_triton:
                return tl.constexpr_type(owner)
            if type(owner) in (bool, int, float, str):
                return getattr(to_tensor(owner), name)
            if isinstance(owner, tuple | list) and hasattr(tl.tuple, name):
                return getattr(tl.tuple(owner), name)
        if isinstance(owner, Structure) and not hasattr(owner, name):
            raise CompileError(f"{owner!r} has no attribute `{name}`")
        note_attribute(owner, name)
        value = getattr(owner, name)
        home = owner.__name__ if inspect.ismodule(owner) else type(owner).__module__
        is_fixed = home.partition(".")[0] == "quartile" or isinstance(
            owner, tuple | str | int | float | Aggregate
        )
        if is_fixed or inspect.ismethod(value) or getattr(owner, name) is not value:
            return unwrap(value)
        return self._read_from_host((owner, name), name)

    def _visit_Tuple(self, node: ast.Tuple) -> Any:
        return host.bounded(tuple(self._spread(node.elts)))

    def _visit_List(self, node: ast.List) -> Any:
        return host.bounded(self._spread(node.elts))

    def _spread(self, nodes: list[ast.expr]) -> list[Any]:
        items = []
        for node in nodes:
            items += (
                unroll(self.evaluate(node.value))
                if isinstance(node, ast.Starred)
                else [self.evaluate(node)]
            )
        return items

    def _visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> Any:
        outer, self.variables = self.variables, dict(self.variables)
        items = list(self._comprehend(node.elt, node.generators))
        self.variables = outer
        return host.bounded(items)

    _visit_GeneratorExp = _visit_ListComp

    def _comprehend(self, element: ast.expr, loops: list[ast.comprehension]) -> Iterator[Any]:
        if not loops:
            yield self.evaluate(element)
            return
        for item in unroll(self.evaluate(loops[0].iter)):
            self.assign(loops[0].target, item)
            if all(map(self.evaluate, loops[0].ifs)):
                yield from self._comprehend(element, loops[1:])

    def _visit_JoinedStr(self, node: ast.JoinedStr) -> Any:
        return host.bounded("".join(map(self.evaluate, node.values)))

    def _visit_FormattedValue(self, node: ast.FormattedValue) -> Any:
        value = self.evaluate(node.value)
        if isinstance(value, tl.tensor) and not host.is_dynamic(value):
            value = value._known
        if node.conversion != -1:
            value = str(value) if chr(node.conversion) == "s" else repr(value)
        return format(value, self.evaluate(node.format_spec) if node.format_spec else "")

    def _visit_Slice(self, node: ast.Slice) -> Any:
        return slice(
            *(each and self.evaluate(each) for each in (node.lower, node.upper, node.step))
        )

    def _visit_Subscript(self, node: ast.Subscript) -> Any:
        owner, index = self.evaluate(node.value), self.evaluate(node.slice)
        if isinstance(owner, tuple | list) and host.is_dynamic(index):
            return host.select_item(owner, index)
        if isinstance(owner, Structure) and not hasattr(owner, "__getitem__"):
            raise CompileError(f"{owner!r} cannot be indexed")
        if isinstance(owner, Aggregate):
            return self._call(owner.__getitem__, [index], {})  # type: ignore[index]
        return unwrap((to_tensor(owner) if isinstance(owner, int | float) else owner)[index])

    def _visit_BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.evaluate(node.left), self.evaluate(node.right)
        return unwrap(host.apply_binary(node.op, left, right))

    def _visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        value = self.evaluate(node.operand)
        match node.op:
            case ast.Not():
                return host.negate(value)
            case ast.USub():
                return -value
            case ast.Invert():
                return not value if isinstance(value, bool) else ~value
        return +value

    def _connect(self, terms: Iterator[Any], is_or: bool) -> Any:
        """`and` or `or`. Only compile-time terms cut evaluation short."""
        dynamic = []
        for term in terms:
            if host.is_dynamic(term):
                dynamic.append(term)
            elif bool(term) == is_or:
                return term
        return functools.reduce(logical_or if is_or else logical_and, dynamic) if dynamic else term

    def _visit_BoolOp(self, node: ast.BoolOp) -> Any:
        return self._connect(map(self.evaluate, node.values), isinstance(node.op, ast.Or))

    def _visit_Compare(self, node: ast.Compare) -> Any:
        def comparisons() -> Iterator[Any]:
            left = self.evaluate(node.left)
            for op, right in zip(node.ops, map(self.evaluate, node.comparators), strict=True):
                yield host.apply_binary(op, left, right)
                left = right

        return self._connect(comparisons(), is_or=False)

    def _visit_IfExp(self, node: ast.IfExp) -> Any:
        condition = self.evaluate(node.test)
        if not host.is_dynamic(condition):
            return self.evaluate(node.body if condition else node.orelse)
        sides = (each for side in (node.body, node.orelse) for each in ast.walk(side))
        if any(isinstance(each, ast.NamedExpr) for each in sides):
            raise CompileError("`:=` is not supported on one side of a run-time condition")
        return self.choose(
            condition, lambda: self.evaluate(node.body), lambda: self.evaluate(node.orelse)
        )

    def choose(
        self, condition: tl.tensor, then: Callable[[], Any], otherwise: Callable[[], Any]
    ) -> Any:
        """The value of one of two computations, picked at run time."""
        branches = Branches(condition)
        try:
            return branches.finish(branches.merge(*branches.run(then, otherwise)))
        except Mismatch as mismatch:
            raise CompileError(f"the two branches give different types: {mismatch}") from None

    def _visit_Call(self, node: ast.Call, is_used: bool = True) -> Any:
        function = self.evaluate(node.func)
        if not is_used and (why := getattr(function, "_must_use_result", False)):
            reason = f": {why}" if isinstance(why, str) else ""
            raise CompileError(f"the result of `{ast.unparse(node.func)}` is not used{reason}")
        arguments = self._spread(node.args)
        keywords = {}
        for keyword in node.keywords:
            if keyword.arg is None:
                raise CompileError("`**` arguments are not supported in a kernel")
            keywords[keyword.arg] = self.evaluate(keyword.value)
        is_global = isinstance(node.func, ast.Name) and node.func.id not in self.variables
        return self._call(function, arguments, keywords, is_global)

    def _call(
        self, function: Any, arguments: list[Any], keywords: dict[str, Any], is_global: bool = False
    ) -> Any:
        if not isinstance(function, KernelSource):
            function = host.to_callable(function, [*arguments, *keywords.values()], is_global)
        return unwrap(current().call(function, *arguments, **keywords))

    def discard(self, node: ast.expr) -> None:
        """Evaluates an expression for its effects."""
        if isinstance(node, ast.Call):
            with self.at(node):
                self._visit_Call(node, is_used=False)
        else:
            self.evaluate(node)
