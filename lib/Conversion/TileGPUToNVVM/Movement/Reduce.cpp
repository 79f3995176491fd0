//===- Reduce.cpp - Reductions and scans ----------------------------------===//
//
// Both go through the bits of the axis one at a time, and combine the elements
// that differ in that bit. A reduction takes the bits in the cheapest order:
// registers, lanes, warps. A scan takes them from the lowest up.
//
//===----------------------------------------------------------------------===//

#include "ConvertLayout.h"
#include "Support/Patterns.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

/// A fragment of each tile that the op works on.
using Tuple = SmallVector<Fragment, 2>;

static Tuple map(const Tuple &tuple,
                 function_ref<Fragment(const Fragment &)> function) {
  return llvm::map_to_vector<2>(tuple, function);
}

static Value castTo(Emitter &e, Value value, Type type) {
  if (value.getType() == type)
    return value;
  return UnrealizedConversionCastOp::create(e, type, value).getResult(0);
}

/// The one op that `combiner` applies to its two arguments, or null.
static Operation *getOnlyOp(Region &combiner) {
  Block &body = combiner.front();
  Operation &op = body.front();
  bool isAll =
      body.getNumArguments() == 2 &&
      llvm::equal(op.getOperands(), body.getArguments()) &&
      llvm::equal(op.getResults(), body.getTerminator()->getOperands());
  return isAll ? &op : nullptr;
}

/// If all that `combiner` does is to pick one of two 16-bit floats: the name of
/// the instruction which does so for pairs of them.
static StringRef getPairwiseName(Region &combiner) {
  Operation *pick = getOnlyOp(combiner);
  if (!pick || !isa<Float16Type, BFloat16Type>(pick->getResult(0).getType()))
    return {};
  return llvm::TypeSwitch<Operation *, StringRef>(pick)
      .Case([](arith::MaximumFOp) { return "max.NaN"; })
      .Case([](arith::MinimumFOp) { return "min.NaN"; })
      .Case([](arith::MaxNumFOp) { return "max"; })
      .Case([](arith::MinNumFOp) { return "min"; })
      .Default(StringRef());
}

/// If all that `combiner` does is one operation on i32 that a warp can do for
/// all of its lanes at once: its name.
static StringRef getWarpwiseName(Region &combiner) {
  Operation *op = getOnlyOp(combiner);
  if (!op || !op->getResult(0).getType().isInteger(32))
    return {};
  return llvm::TypeSwitch<Operation *, StringRef>(op)
      .Case([](arith::AddIOp) { return "add"; })
      .Case([](arith::MinSIOp) { return "min"; })
      .Case([](arith::MaxSIOp) { return "max"; })
      .Case([](arith::MinUIOp) { return "umin"; })
      .Case([](arith::MaxUIOp) { return "umax"; })
      .Case([](arith::AndIOp) { return "and"; })
      .Case([](arith::OrIOp) { return "or"; })
      .Case([](arith::XOrIOp) { return "xor"; })
      .Default(StringRef());
}

/// The pair whose magnitudes `word` holds, or null.
static Value findSigned(Value word, Type pair) {
  auto cast = word.getDefiningOp<LLVM::BitcastOp>();
  auto abs = cast ? cast.getArg().getDefiningOp<LLVM::FAbsOp>() : nullptr;
  return abs && abs.getType() == pair ? abs.getIn() : Value();
}

/// The instruction can drop the signs itself. Its result then has some sign,
/// which the next step drops in its turn.
static Fragment combinePairs(Emitter &e, StringRef name, const Fragment &lhs,
                             const Fragment &rhs) {
  Type element = lhs.getElementType(), pair = VectorType::get(2, element),
       bits = e.getI32Type();
  SmallVector<Value> words = lhs.getWords(e);
  for (auto [word, other] : llvm::zip(words, rhs.getWords(e))) {
    Value left = findSigned(word, pair), right = findSigned(other, pair);
    bool dropsSigns = left && right && e.target.hasSignlessExtremes;
    word = e.ptx(name + (dropsSigns ? ".xorsign.abs" : "") +
                     (element.isF16() ? ".f16x2" : ".bf16x2") + " $0, $1, $2;",
                 bits,
                 {dropsSigns ? e.bitcast(left, bits) : word,
                  dropsSigns ? e.bitcast(right, bits) : other},
                 /*hasEffects=*/false)[0];
    if (dropsSigns)
      word = e.bitcast(LLVM::FAbsOp::create(e, e.bitcast(word, pair)), bits);
  }
  return Fragment::fromWords(e, element, lhs.size(), words);
}

/// Copies the combiner for each element. The copies are lowered in their turn.
static Tuple combine(Emitter &e, Region &combiner, const Tuple &lhs,
                     const Tuple &rhs) {
  if (StringRef name = getPairwiseName(combiner);
      !name.empty() && lhs.front().size() > 1)
    return {combinePairs(e, name, lhs.front(), rhs.front())};
  Block &body = combiner.front();
  Tuple results = map(lhs, [](const Fragment &like) {
    return Fragment(like.getElementType());
  });
  for (unsigned index : llvm::seq(lhs.front().size())) {
    IRMapping mapping;
    for (auto [argument, source] :
         llvm::zip(body.getArguments(), llvm::concat<const Fragment>(lhs, rhs)))
      mapping.map(argument,
                  castTo(e, source.getElement(e, index), argument.getType()));
    for (Operation &op : body.without_terminator())
      e.clone(op, mapping);
    for (auto [result, yielded] :
         llvm::zip(results, body.getTerminator()->getOperands())) {
      Type type = yielded.getType();
      result.append(Fragment::fromElements(
          type,
          castTo(e, mapping.lookupOrDefault(yielded), getScalarType(type))));
    }
  }
  return results;
}

static Tuple getSources(Operation *op, ArrayRef<ValueRange> operands) {
  Tuple sources;
  for (auto [type, values] : llvm::zip(op->getOperandTypes(), operands))
    sources.emplace_back(type, values);
  return sources;
}

static Lowered getResults(Emitter &e, Operation *op, const Tuple &results) {
  Lowered lowered;
  for (auto [type, result] : llvm::zip(op->getResultTypes(), results))
    lowered.results.push_back(result.lower(e, type));
  return lowered;
}

static bool allHaveLayout(TypeRange types, const LinearLayout &layout) {
  return llvm::all_of(types, [&](Type type) {
    const LinearLayout *own = tilegpu::getLayout(type);
    return !own || own->reshape(layout.getShape()) == layout;
  });
}

/// Combines away those of `bits` that `layout` has in registers and lanes.
static Tuple reduceWithinWarps(Emitter &e, Region &combiner, Tuple values,
                               const LinearLayout &layout, uint32_t bits) {
  LinearLayout from = layout;
  SmallVector<uint32_t> order(layout.getBases(Dim::Register));
  // The two halves of a word then meet last.
  if (!getPairwiseName(combiner).empty())
    std::reverse(order.begin(), order.end());
  for (uint32_t bit : order) {
    if (!(bit & bits))
      continue;
    LinearLayout to = tilegpu::dropWithinWarps(from, bit);
    auto getHalf = [&](uint32_t side) {
      return map(values, [&](const Fragment &all) {
        return reorder(all, from, to, side);
      });
    };
    values = combine(e, combiner, getHalf(0), getHalf(bit));
    from = to;
  }
  if (StringRef name = getWarpwiseName(combiner);
      !name.empty() && llvm::all_of(layout.getBases(Dim::Lane),
                                    [&](uint32_t bit) { return bit & bits; }))
    return {values.front().map(e, e.getI32Type(), [&](Value own) {
      return e.intrinsic(("llvm.nvvm.redux.sync." + name).str(), e.getI32Type(),
                         {own, e.i32(-1)});
    })};
  for (auto [position, bit] : llvm::enumerate(layout.getBases(Dim::Lane)))
    if (bit & bits)
      values =
          combine(e, combiner, values, map(values, [&](const Fragment &own) {
                    return shuffle(e, NVVM::ShflKind::bfly, own, 1 << position);
                  }));
  return values;
}

static Tuple exchange(Emitter &e, const Tuple &values,
                      const tilegpu::Exchange &sides) {
  return map(values, [&](const Fragment &part) {
    return convertLayout(e, part, sides.from, sides.to);
  });
}

static Lowered lowerReduce(Emitter &e, tile::ReduceOp op,
                           Operands<tile::ReduceOp> operands) {
  const LinearLayout &layout = *tilegpu::getLayout(op.getOperand(0).getType());
  unsigned axis = op.getAxis();
  if (!allHaveLayout(op.getOperandTypes(), layout) ||
      !allHaveLayout(op.getResultTypes(),
                     layout.coarsen(axis, layout.getShape()[axis])))
    return op.emitOpError("needs one layout for its operands, and that without "
                          "the axis for its results");
  uint32_t bits = layout.getAxisMask(axis);
  Tuple values = reduceWithinWarps(
      e, op.getCombiner(), getSources(op, operands.getSrcs()), layout, bits);
  tilegpu::Exchange sides = tilegpu::getReduceExchange(layout, axis);
  values = reduceWithinWarps(e, op.getCombiner(), exchange(e, values, sides),
                             sides.to, bits);
  // Only so does `ptxas` learn that all lanes agree. A loop or a branch on a
  // value that might differ costs every `wgmma` within it a wait.
  if (!(tilegpu::getElementBits(layout, Dim::Warp) & bits))
    for (auto [value, type] : llvm::zip(values, op.getResultTypes()))
      if (type.isInteger())
        value = shuffle(e, NVVM::ShflKind::idx, value, 0);
  return getResults(e, op, values);
}

/// Combines `carries` into those `prefixes` whose index has `side` at `bit`.
static Tuple addCarries(Emitter &e, Region &combiner, Tuple prefixes,
                        const Tuple &carries, const LinearLayout &layout,
                        uint32_t bit, bool side) {
  // Copies of the combiner whose results go unused are removed later.
  Tuple sums = combine(e, combiner, carries, prefixes);
  unsigned registerBit = getRegister(layout, bit);
  Value takes =
      e.eq(e.applyToThread(
               layout, [&](uint32_t element) { return (element & bit) != 0; }),
           side);
  for (auto [prefix, sum] : llvm::zip(prefixes, sums)) {
    SmallVector<Value> elements = prefix.getElements(e);
    for (auto [index, element] : llvm::enumerate(elements)) {
      if (!registerBit)
        element = e.select(takes, sum.getElement(e, index), element);
      else if (((index & registerBit) != 0) == side)
        element = sum.getElement(e, index);
    }
    prefix = Fragment::fromElements(prefix.getElementType(), elements);
  }
  return prefixes;
}

/// Each step joins groups two by two. The earlier one's total goes into every
/// prefix of the later one.
static Lowered lowerScan(Emitter &e, tile::ScanOp op,
                         Operands<tile::ScanOp> operands) {
  const LinearLayout &layout = *tilegpu::getLayout(op.getOperand(0).getType());
  if (!allHaveLayout(op.getOperandTypes(), layout) ||
      !allHaveLayout(op.getResultTypes(), layout))
    return op.emitOpError("needs one layout for its operands and results");
  Tuple prefixes = getSources(op, operands.getSrcs()), totals = prefixes;
  for (const tilegpu::Exchange &sides :
       tilegpu::getScanExchanges(layout, op.getAxis())) {
    uint32_t bit = sides.to.getBases(Dim::Register).back();
    LinearLayout joined = tilegpu::dropWithinWarps(sides.to, bit);
    Tuple pairs = exchange(e, totals, sides);
    auto getGroup = [&](bool side, const LinearLayout &to) {
      return map(pairs, [&](const Fragment &pair) {
        unsigned size = pair.size() / 2;
        return reorder(pair.slice(side ? size : 0, size), joined, to);
      });
    };
    bool earlier = op.getReverse();
    prefixes = addCarries(e, op.getCombiner(), prefixes,
                          getGroup(earlier, layout), layout, bit, !earlier);
    totals = combine(e, op.getCombiner(), getGroup(earlier, joined),
                     getGroup(!earlier, joined));
  }
  return getResults(e, op, prefixes);
}

void lowering::populateReducePatterns(Patterns &patterns) {
  patterns.add(lowerReduce, lowerScan);
}
