"""Making a program smaller while its fault stays."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

from .._checking.workers import Pool
from .check import RIGHT, Verdict
from .places import Server, Task, read_answer
from .program import Program

Judge = Callable[[Program], Verdict | None]
"""Gives None for a program that has no right result."""


def _statement_edits(owner: ast.AST, block: list[ast.stmt]) -> Iterator[None]:
    """Changes the tree in place for each edit, and undoes it before the next.

    Later statements go first, since they use what earlier ones define.
    """
    original = list(block)
    for index, statement in reversed(list(enumerate(original))):
        if isinstance(owner, ast.While) and statement is original[-1]:
            continue  # It advances the counter, and the reference would never end.
        inner = [getattr(statement, name, []) for name in ("body", "orelse")]
        for substitute in [[], *filter(None, inner)]:
            block[index : index + 1] = substitute
            is_required = block is getattr(owner, "body", None)
            if is_required and not block:
                block.append(ast.Pass())
            if not isinstance(statement, ast.Pass) or len(original) > 1:
                yield
            block[:] = original
        for each in inner:
            yield from _statement_edits(statement, each)


def _term_edits(tree: ast.AST) -> Iterator[None]:
    """Keeps one side of the operator whose result a statement assigns, as in a mask or a sum."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign | ast.AugAssign) and isinstance(node.value, ast.BinOp):
            whole = node.value
            for side in whole.left, whole.right:
                node.value = side
                yield
            node.value = whole


def _smaller(program: Program) -> list[Program]:
    """Every program that is one step smaller."""
    launch = program.launch
    found = []
    for dropped in launch.options:
        options = {name: value for name, value in launch.options.items() if name != dropped}
        found.append(replace(program, launch=replace(launch, options=options)))
    tree = ast.parse(program.body)
    for edits in _statement_edits(tree, tree.body), _term_edits(tree):
        found += [replace(program, body=ast.unparse(tree)) for _ in edits]
    return found


def shrink(program: Program, judge: Judge) -> tuple[Program, Verdict]:
    """A program from which no single step keeps the failure, and its verdict."""
    verdict = judge(program)
    assert verdict is not None
    if verdict.status == RIGHT:
        return program, verdict
    goal = verdict.status, verdict.gist
    candidates, position, failures = _smaller(program), 0, 0
    # Going on from the same position avoids trying the failed edits again after each success.
    while failures < len(candidates):
        position %= len(candidates)
        candidate = candidates[position].without_unused_arguments()
        found = judge(candidate)
        if found is not None and (found.status, found.gist) == goal:
            program, verdict = candidate, found
            candidates, failures = _smaller(program), 0
        else:
            position, failures = position + 1, failures + 1
    return program, verdict


def reduce(
    program: Program, place: str, seconds: float, assemble: bool = False
) -> tuple[Program, Verdict]:
    """Shrinks with the help of a child process, so that a crash or a hang is a verdict too."""
    with Pool(functools.partial(Server, [place], assemble), 1, seconds) as pool:

        def judge(candidate: Program) -> Verdict | None:
            answers = list(pool.run([Task(candidate, (place,))]))
            return read_answer(*answers[0])[1] if answers else None

        return shrink(program, judge)
