"""Dots among branches, nested loops and other work, sharing their tiles and accumulators."""

from __future__ import annotations

from collections.abc import Sequence

from ..._checking.reference import BLOCKS
from . import outputs, products, schedules
from .axes import PADDED_BLOCKS, Axis, draw_axis
from .draft import Draft
from .factors import Factor, Kinds, draw_kinds, go_together, load_factor, load_factors, load_plain
from .gemm import draw_depth
from .loops import condition, sweep
from .products import Frame, multiply

_DEEPEST = 3
_HALVES = ("float16", "bfloat16")


class _Tangle:
    def __init__(self, draft: Draft, frame: Frame, kinds: Kinds, depth: Axis, dots: int) -> None:
        self._draft, self._frame, self._kinds, self._depth = draft, frame, kinds, depth
        self._dots_left, self._stores_left, self._loops_open = dots, 1, 0
        count = draft.weighted({1: 3, 2: 2 * (frame.shape[0] * frame.shape[1] <= 128 * 64)})
        self._sums = [products.start_accumulator(draft, frame) for _ in range(count)]
        self._row_sums = draft.let("sums", f"tl.zeros({frame.shape[:1]}, tl.float32)")
        self._column_sums = draft.let("sums", f"tl.zeros({frame.shape[1:]}, tl.float32)")
        self._count = draft.let("count", "0")
        self._terms: dict[str, None] = {}
        """What has been written to and belongs in the result, beside the accumulators."""

    def write(self) -> None:
        draft, depth = self._draft, self._depth
        known: list[Factor] = []
        if draft.maybe(0.3):
            known += self._factors(depth, [])
        schedules.maybe_return(draft, depth)
        if draft.maybe(0.1):
            with draft.under(f"if {self._condition(depth)}:"):
                self._loop(known, 1)
        else:
            self._loop(known, 0)
        if draft.maybe(0.3):
            self._statement(depth, known, 1)
        schedules.maybe_return(draft, depth)
        if draft.maybe(0.3 if len(self._sums) > 1 else 0.04):
            draft.features.add("unused product")
            self._sums.pop(0)
        terms = [*(self._sums or [f"{self._frame.by_row} + {self._frame.by_column}"]), *self._terms]
        outputs.write(draft, self._frame, draft.let("result", " + ".join(terms)))

    def _sum(self) -> str:
        return self._draft.one_of(*self._sums)

    def _is_small(self) -> str:
        """A condition on a product, or nothing."""
        limit = self._draft.one_of(1, 40, 200, 1000)
        return "" if self._frame.is_padded else f"tl.max({self._sum()}) < {limit}"

    def _condition(self, k: Axis) -> str:
        return condition(self._draft, k, *filter(None, [self._is_small()]))

    def _loop(self, known: Sequence[Factor], level: int) -> None:
        draft = self._draft
        self._loops_open += 1
        with sweep(draft, self._depth, self._is_small() if draft.maybe(0.5) else "") as k:
            inner = list(known)
            if level == 0 and draft.maybe(0.4):
                while self._dots_left:
                    self._dot(k, inner)
            else:
                self._statements(k, inner, level + 1, draft.between(1, 3))
            if level == 0 and self._dots_left and draft.maybe(0.7):
                self._dot(k, inner)
        self._loops_open -= 1

    def _statements(self, k: Axis, known: list[Factor], level: int, count: int) -> None:
        for _ in range(count):
            self._statement(k, known, level)

    def _statement(self, k: Axis, known: list[Factor], level: int) -> None:
        draft, may_nest = self._draft, level < _DEEPEST
        forms = {
            "dot": 7 * (self._dots_left > 0),
            "work": 3,
            "store": 1.2 * (self._stores_left > 0),
            "branch": 2.5 * may_nest,
            "loop": 1.5 * (may_nest and self._loops_open < 2 and self._dots_left > 0),
        }
        match draft.weighted(forms):
            case "dot":
                self._dot(k, known)
            case "work":
                self._work()
            case "store":
                self._store()
            case "loop":
                self._loop(known, level)
            case _:
                for header in [f"if {self._condition(k)}:", *["else:"] * draft.maybe(0.5)]:
                    with draft.under(header):
                        self._statements(k, list(known), level + 1, draft.between(1, 2))

    def _vary(self, factor: Factor, axis: Axis, k: Axis) -> Factor:
        """Sends a plain factor through control flow, or lets the threads read it too."""
        draft = self._draft
        if factor.kind in BLOCKS or not draft.maybe(0.2):
            return factor
        axes = (k, axis) if factor.is_transposed else (axis, k)
        match draft.one_of("late", "replaced", "summed"):
            case "late" if k.loop:
                with draft.within(k.loop.before):
                    shape = axes[0].block, axes[1].block
                    waiting = draft.let("next", f"tl.full({shape}, 1, tl.{factor.kind})")
                draft.add(f"{factor.name}, {waiting} = {waiting}, {factor.name}")
            case "replaced":
                with draft.under(f"if {self._condition(k)}:"):
                    draft.add(f"{factor.name} = {load_plain(draft, factor.kind, *axes)}")
            case _:
                is_rows = axis is self._frame.rows
                sums = self._row_sums if is_rows else self._column_sums
                draft.add(f"{sums} += tl.sum({factor.as_left}.to(tl.float32), 1)")
                self._terms[sums + ("[:, None]" if is_rows else "[None, :]")] = None
        return factor

    def _factors(self, k: Axis, known: Sequence[Factor]) -> tuple[Factor, Factor]:
        """New ones, or those that an earlier dot has used on either side."""
        draft, rows, columns = self._draft, self._frame.rows, self._frame.columns
        if not known or draft.maybe(0.2):
            x, y = load_factors(draft, self._kinds, rows, columns, k)
            return self._vary(x, rows, k), self._vary(y, columns, k)
        lefts, rights = (
            [each for each in known if each.rows == axis.block and go_together(each.kind, partner)]
            for axis, partner in ((rows, self._kinds[1]), (columns, self._kinds[0]))
        )
        x, y = draft.one_of(*lefts), draft.one_of(*rights)
        if not go_together(x.kind, y.kind) or draft.maybe(0.6):
            if draft.maybe(0.5):
                return x, self._vary(load_factor(draft, self._kinds[1], columns, k), columns, k)
            return self._vary(load_factor(draft, self._kinds[0], rows, k), rows, k), y
        return x, y

    def _dot(self, k: Axis, known: list[Factor]) -> None:
        draft, frame, acc = self._draft, self._frame, self._sum()
        self._dots_left -= 1
        x, y = self._factors(k, known)
        if x in known[1::2] or y in known[::2]:
            draft.features.add("tile on both sides")
        known += x, y
        forms = {
            "add": 14,
            "overwrite": 1,
            "from another": 1,
            "decayed": 1,
            "maximum": 1,
            "batched": x.kind == y.kind in _HALVES and k.block >= 32 and not frame.is_padded,
            "chained": 3 * products.can_chain(frame),
        }
        match draft.weighted(forms):
            case "add":
                products.add_product(draft, frame, acc, x, y, k)
            case "overwrite":
                draft.add(f"{acc} = {multiply(draft, x, y)}")
            case "from another":
                draft.add(f"{acc} = {multiply(draft, x, y, self._sum())}")
            case "decayed":
                draft.add(f"{acc} = {multiply(draft, x, y, f'tl.floor({acc} * 0.5)')}")
            case "maximum":
                draft.add(f"{acc} = tl.maximum({acc}, {multiply(draft, x, y)})")
            case "batched":
                products.add_batched_product(draft, acc, x, y, k)
            case _:
                products.chain(draft, frame, self._kinds, acc, multiply(draft, x, y))

    def _work(self) -> None:
        """Something other than a dot."""
        draft, frame, acc, sums = self._draft, self._frame, self._sum(), self._sums
        by_rows, by_columns = f"{self._row_sums}[:, None]", f"{self._column_sums}[None, :]"
        choices = {
            f"{acc} *= {frame.by_row}": "",
            f"{acc} += {frame.by_column}": "",
            f"{acc} = 1.0 - {acc}": "",
            f"{acc} = tl.minimum({acc}, 30.0)": "",
            f"{acc} = tl.zeros({frame.shape}, tl.float32)": "",
            f"{acc} += {self._sum()}": "",
            f"{sums[0]}, {sums[-1]} = {sums[-1]}, {sums[0]}": "",
            f"{self._count} += 1": self._count,
            f"tl.atomic_add({outputs.output_vector(draft, 1, 'int32')}, 1)": "",
            "tl.debug_barrier()": "",
        }
        if not frame.is_padded:
            is_below = f"{frame.rows.positions}[:, None] > {frame.columns.positions}[None, :]"
            choices |= {
                f"{acc} = tl.where({is_below}, {acc}, 2.0)": "",
                f"{acc} -= tl.max({acc}, 1)[:, None]": "",
                f"{self._row_sums} += tl.sum(tl.floor({acc} * 0.125), 1)": by_rows,
                f"{self._row_sums} = tl.maximum({self._row_sums}, tl.max({acc}, 1))": by_rows,
                f"{self._column_sums} = tl.max({acc}, 0)": by_columns,
            }
        line = draft.one_of(*choices)
        draft.add(line)
        if choices[line]:
            self._terms[choices[line]] = None

    def _store(self) -> None:
        draft, frame = self._draft, self._frame
        self._stores_left -= 1
        if draft.maybe(0.6):
            outputs.write(draft, frame, self._sum())
            return
        again = outputs.store_and_read(draft, frame, self._sum())
        if products.can_chain(frame) and draft.maybe(0.5):
            products.chain(draft, frame, self._kinds, self._sum(), again)
        else:
            draft.add(f"{self._sum()} += {again}")


def write_tangle(draft: Draft) -> None:
    kinds, blocks = draw_kinds(draft), {1: 0.5, 8: 1, 16: 4, 32: 4, 64: 7, 128: 3}
    height = draft.weighted(blocks)
    width = min(height if draft.maybe(0.5) else draft.weighted(blocks), 128 * 64 // height)
    if draft.maybe(0.05):
        width = draft.one_of(*PADDED_BLOCKS[:7])
    dots = draft.weighted({1: 2, 2: 5, 3: 2 * (height * width <= 64 * 64)})
    schedules.draw_options(draft, 2 * height * width, pair=0.25, split=0.2, persistent=0.3)
    depth = draw_depth(draft, kinds, 2 * height * dots, 2 * width * dots, draft.between(1, 4))
    sides = (draw_axis(draft, block, draft.one_of(1, 1, 2)) for block in (height, width))
    with schedules.deal(draft, *sides) as (rows, columns):
        _Tangle(draft, products.open_frame(draft, rows, columns), kinds, depth, dots).write()
