"""Running the statements of a `jit` function, which inlines it.

Statements wait on a stack. Compile-time branches and loops push more of them. A run-time branch
that may return gives each side a copy of the stack, so an early `return` needs no jump.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import language as tl
from ..errors import CompileError
from ..language._constexpr import unwrap
from ..language._emitter import current
from ..language._program import unroll
from ..language._settings import current_settings
from . import host
from .expressions import Budget, Evaluator, Unbound, unsupported
from .regions import Branches, emit_for, emit_while
from .source import KernelSource, is_constexpr
from .values import Mismatch, flatten, materialize, merge

MAX_CALL_DEPTH = 32


class _Binding(NamedTuple):
    """The start of one trip of an unrolled loop."""

    target: ast.expr
    value: Any


_Pending = list[ast.stmt | _Binding]


def _stack(statements: Sequence[ast.stmt]) -> _Pending:
    return list(reversed(statements))


def _assigned_names(node: ast.AST) -> list[str]:
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return list(dict.fromkeys(name.id for name in names if isinstance(name.ctx, ast.Store)))


def _may_return(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Return) for each in ast.walk(node))


class _Call:
    """One call of a `jit` function."""

    def __init__(self, evaluator: Evaluator, constexprs: frozenset[str]) -> None:
        self._scope = evaluator
        self._constexprs = set(constexprs)
        self._loop_depth = 0

    def run(self, pending: _Pending) -> Any:
        """Runs statements up to a `return`, and gives its value."""
        result = None
        while pending:
            node = pending.pop()
            if isinstance(node, _Binding):
                self._scope.assign(*node)
                continue
            with self._scope.at(node):
                visit = getattr(self, f"_visit_{type(node).__name__}", None)
                if visit is None:
                    raise unsupported(node)
                result = visit(node, pending)
        return result

    def _visit_Pass(self, node: ast.Pass, pending: _Pending) -> None:
        pass

    def _visit_Expr(self, node: ast.Expr, pending: _Pending) -> None:
        self._scope.discard(node.value)

    def _visit_Assert(self, node: ast.Assert, pending: _Pending) -> None:
        condition = self._scope.evaluate(node.test)
        message = str(self._scope.evaluate(node.msg)) if node.msg else ast.unparse(node.test)
        if isinstance(condition, tl.tensor):
            tl.device_assert(condition, message)
        elif current().is_conditional:  # It fails only if the program gets here.
            tl.device_assert(bool(condition), message)
        elif current_settings().asserts or not current_settings().follows_triton:
            tl.static_assert(condition, message)

    def _visit_Return(self, node: ast.Return, pending: _Pending) -> Any:
        if self._loop_depth:
            raise CompileError("`return` is not supported inside a run-time loop")
        pending.clear()
        return node.value and self._scope.evaluate(node.value)

    def _assign(self, target: ast.expr, value: Any) -> None:
        self._scope.assign(target, value)
        for name in _assigned_names(target):
            if name not in self._constexprs:
                self._scope.variables[name] = materialize(self._scope.variables[name])

    def _visit_Assign(self, node: ast.Assign, pending: _Pending) -> None:
        value = self._scope.evaluate(node.value)
        for target in node.targets:
            self._assign(target, value)

    def _visit_AugAssign(self, node: ast.AugAssign, pending: _Pending) -> None:
        old, operand = self._scope.evaluate(node.target), self._scope.evaluate(node.value)
        self._assign(node.target, host.apply_binary(node.op, old, operand))

    def _visit_AnnAssign(self, node: ast.AnnAssign, pending: _Pending) -> None:
        value = node.value and self._scope.evaluate(node.value)
        if isinstance(node.target, ast.Name) and is_constexpr(ast.unparse(node.annotation)):
            self._constexprs.add(node.target.id)
            value = host.to_constant(value)
        if node.value is not None:
            self._assign(node.target, value)

    def _visit_With(self, node: ast.With, pending: _Pending) -> None:
        if _may_return(node):
            raise CompileError("`return` is not supported inside `with`")
        managers = [self._scope.evaluate(item.context_expr) for item in node.items]
        for manager, item in zip(managers, node.items, strict=True):
            entered = unwrap(manager.__enter__())
            if item.optional_vars:
                self._assign(item.optional_vars, entered)
        self.run(_stack(node.body))
        for manager in reversed(managers):
            manager.__exit__(None, None, None)

    def _visit_If(self, node: ast.If, pending: _Pending) -> Any:
        scope = self._scope
        condition = scope.evaluate(node.test)
        if not host.is_dynamic(condition):
            pending += _stack(node.body if condition else node.orelse)
            return None
        before = scope.variables

        def run_side(statements: _Pending) -> Any:
            scope.variables = dict(before)
            return self.run(statements)

        if not self._loop_depth and _may_return(node):
            then, otherwise = pending + _stack(node.body), pending + _stack(node.orelse)
            pending.clear()
            return scope.choose(condition, lambda: run_side(then), lambda: run_side(otherwise))

        def variables_after(statements: list[ast.stmt]) -> dict[str, Any]:
            run_side(_stack(statements))
            return scope.variables

        branches = Branches(condition)
        sides = branches.run(
            lambda: variables_after(node.body), lambda: variables_after(node.orelse)
        )
        names = list(sides[0] | sides[1])
        merged = [self._merge_variable(branches, name, sides, node.lineno) for name in names]
        scope.variables = dict(zip(names, branches.finish(merged), strict=True))
        return None

    def _merge_variable(
        self, branches: Branches, name: str, sides: list[dict[str, Any]], line: int
    ) -> Any:
        absent = Unbound(f"is defined on only one side of the run-time `if` on line {line}")
        values = [side.get(name, absent) for side in sides]
        for value in values:
            if isinstance(value, Unbound):
                return value
        try:
            return branches.merge(*values)
        except Mismatch as mismatch:
            return Unbound(f"has two types after the `if` on line {line}: {mismatch}")

    def _visit_For(self, node: ast.For, pending: _Pending) -> None:
        iterable = self._scope.evaluate(node.iter)
        if not isinstance(iterable, tl.range):
            pending += _stack(node.orelse)
            for item in reversed(unroll(iterable)):
                pending += [*_stack(node.body), _Binding(node.target, item)]
            return
        if not isinstance(node.target, ast.Name):
            raise CompileError("the variable of a run-time loop must be one name")
        counter = node.target.id
        loop = _Loop(self._scope, node, self._constexprs, counter)

        def body(index: tl.tensor, carried: Any) -> Any:
            loop.enter(carried)
            self._scope.variables[counter] = index
            return self._run_trip(loop, node.body)

        loop.leave(emit_for(iterable, loop.initial, body))
        pending += _stack(node.orelse)

    def _visit_While(self, node: ast.While, pending: _Pending) -> None:
        loop = _Loop(self._scope, node, self._constexprs)

        def test(carried: Any) -> Any:
            loop.enter(carried)
            return self._scope.evaluate(node.test)

        def body(carried: Any) -> Any:
            loop.enter(carried)
            return self._run_trip(loop, node.body)

        loop.leave(emit_while(loop.initial, test, body))
        pending += _stack(node.orelse)

    def _run_trip(self, loop: _Loop, body: list[ast.stmt]) -> Any:
        self._loop_depth += 1
        self.run(_stack(body))
        self._loop_depth -= 1
        return loop.following()


class _Loop:
    """The variables that a run-time loop carries from trip to trip."""

    def __init__(
        self, scope: Evaluator, node: ast.For | ast.While, constexprs: set[str], counter: str = ""
    ) -> None:
        self._scope = scope
        self._outer = dict(scope.variables)
        self._names = []
        local = Unbound(f"is defined only inside the run-time loop on line {node.lineno}")
        self._locals = {}
        self._place = current().location
        for name in _assigned_names(node):
            if name == counter or isinstance(self._outer.get(name, local), Unbound):
                self._locals[name] = local
            elif current().foresight.holds(("is lost in", self._place, name)):
                reason = f"has no value after a trip of the loop on line {node.lineno}"
                self._outer[name] = Unbound(reason)
            else:
                self._names.append(name)
        self.initial = [
            self._outer[name] if name in constexprs else materialize(self._outer[name])
            for name in self._names
        ]

    def enter(self, carried: list[Any]) -> None:
        self._scope.variables = self._outer | dict(zip(self._names, carried, strict=True))

    def leave(self, results: list[Any]) -> None:
        self.enter(results)
        self._scope.variables |= self._locals

    def following(self) -> list[Any]:
        """The values for the next trip, which must have the types of the first."""
        values = []
        for name, first in zip(self._names, self.initial, strict=True):
            value = self._scope.variables[name]
            if isinstance(value, Unbound):
                # An inner loop's counter, say. The next pass sees whether anything reads it.
                current().foresight.note(("is lost in", self._place, name))
                value = first
            try:
                matched = merge(first, value, lambda _, later: later)
                if len(flatten(matched)) != len(flatten(first)):
                    raise Mismatch(first, value)
            except Mismatch:
                raise CompileError(
                    f"`{name}` is {first!r} before the loop but {value!r} after a trip; "
                    "a run-time loop cannot change a type or a compile-time value"
                ) from None
            values.append(matched)
        return values


class Inliner:
    """Makes the calls of one kernel, itself included."""

    def __init__(self, kernel: KernelSource) -> None:
        self._kernel = kernel
        self._budget = Budget()
        self._depth = 0

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(function, KernelSource):
            return function(*args, **kwargs)
        if self._depth > MAX_CALL_DEPTH:
            raise CompileError(
                f"calls nest more than {MAX_CALL_DEPTH} deep; recursion must end at compile time"
            )
        variables = _bind(function, args, kwargs) if self._depth else _protect(function, kwargs)
        caller = current().location if self._depth else None
        scope = Evaluator(self._kernel, function, variables, caller, self._budget)
        self._depth += 1
        result = _Call(scope, function.constexprs).run(_stack(function.definition.body))
        self._depth -= 1
        return result


def _bind(function: KernelSource, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    try:
        bound = function.signature.bind(*args, **kwargs)
    except TypeError as error:
        raise CompileError(f"cannot call `{function.name}`: {error}") from None
    bound.apply_defaults()
    variables = {name: unwrap(value) for name, value in bound.arguments.items()}
    for name in function.constexprs:
        variables[name] = host.to_constant(variables[name])
    return variables


def _protect(kernel: KernelSource, arguments: dict[str, Any]) -> dict[str, Any]:
    """Gives the pointers that are annotated `tl.const` a type that says so."""
    for name, value in arguments.items():
        annotation = kernel.signature.parameters[name].annotation
        is_const = annotation is tl.const or str(annotation).endswith(".const")
        if is_const and isinstance(value, tl.tensor) and isinstance(value.dtype, tl.pointer_type):
            constant = tl.pointer_type(value.dtype.element_ty, const=True)
            arguments[name] = tl.tensor(value._handle, constant, ())
    return arguments
