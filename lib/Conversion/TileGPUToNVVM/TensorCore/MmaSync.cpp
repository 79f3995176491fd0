//===- MmaSync.cpp - The warp-level MMA -----------------------------------===//
//
// An instruction multiplies 16 rows by 8 columns, over 32 bytes of K. Its
// operands are looked up in the layouts, so this file does not depend on how
// warps divide the tile.
//
//===----------------------------------------------------------------------===//

#include "Families.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Target/Descriptors.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

using tilegpu::getLayout;
using tilegpu::MmaSyncOp;

static NVVM::MMATypes getPtxType(Type type) {
  return TypeSwitch<Type, NVVM::MMATypes>(type)
      .Case([](Float32Type) { return NVVM::MMATypes::tf32; })
      .Case([](Float16Type) { return NVVM::MMATypes::f16; })
      .Case([](BFloat16Type) { return NVVM::MMATypes::bf16; })
      .Case([](Float8E4M3FNType) { return NVVM::MMATypes::e4m3; })
      .Case([](Float8E5M2Type) { return NVVM::MMATypes::e5m2; })
      .Case([](IntegerType) { return NVVM::MMATypes::s8; })
      .Default(NVVM::MMATypes::e2m1);
}

namespace {
/// A thread's part of a factor or of its scales.
struct Operand {
  Operand(Value tile, ValueRange values, unsigned side)
      : fragment(tile.getType(), values), layout(*getLayout(tile.getType())),
        side(side) {}

  /// The position of row or column `index`, at `k` along the other axis.
  Position find(int64_t index, int64_t k) const {
    return *layout.find(layout.getElement(side, index) |
                        layout.getElement(1 - side, k));
  }

  Fragment fragment;
  const LinearLayout &layout;
  unsigned side;
};

/// The words that instructions take of one factor.
class FactorWords {
public:
  FactorWords(Emitter &e, MmaSyncOp op, unsigned side, ValueRange values);

  /// Word `half` of row or column `index`, in the step that starts at `k`.
  Value get(int64_t index, int64_t k, unsigned half) const;

private:
  Operand operand;
  int64_t step;
  /// Whether FP4 meets FP8. A lane then has 8 neighbours, and gives the even
  /// ones to the first word and the odd ones to the second.
  bool isMixed;
  SmallVector<Value> words;
};
} // namespace

FactorWords::FactorWords(Emitter &e, MmaSyncOp op, unsigned side,
                         ValueRange values)
    : operand(op->getOperand(side), values, side), step(op.getStep()),
      isMixed(op.getLhs().getType().getElementTypeBitWidth() !=
              op.getRhs().getType().getElementTypeBitWidth()) {
  const Fragment &fragment = operand.fragment;
  Type type = fragment.getElementType();
  if (!isMixed) {
    words = fragment.getWords(e);
  } else if (!isa<Float4E2M1FNType>(type)) {
    auto evenFirst = [](unsigned i) {
      return i / 8 * 8 + i % 4 * 2 + i % 8 / 4;
    };
    words = fragment.gather(fragment.size(), evenFirst).getWords(e);
  } else {
    // Each value takes bits 2 to 5 of a byte.
    for (Value word : fragment.getWords(e))
      for (Value moved : {e.shl(word, 2), e.lshr(word, 2)})
        words.push_back(e.bitAnd(moved, 0x3C3C3C3C));
  }
  if (type.isF16())
    for (Value &word : words)
      word = e.bitcast(word, VectorType::get(2, type));
}

Value FactorWords::get(int64_t index, int64_t k, unsigned half) const {
  // A step has eight words in each row, of which a lane has two.
  int64_t perWord = step / 8;
  return isMixed
             ? words[operand.find(index, k)[Dim::Register] / perWord + half]
             : words[operand.find(index, k + half * step / 2)[Dim::Register] /
                     perWord];
}

namespace {
/// Where an instruction finds the scales of one side.
struct ScaleSelector {
  Value word;
  Value byte;
  Value thread;
};

class ScaleWords {
public:
  /// Without scales in `op`, all are one.
  ScaleWords(Emitter &e, MmaSyncOp op, unsigned side, ValueRange values);

  ScaleSelector get(Emitter &e, int64_t index, int64_t k) const;

private:
  std::optional<Operand> operand;
  SmallVector<Value> words;
  int64_t firstBlock = 0;
  int64_t blockSize = 1;
};
} // namespace

ScaleWords::ScaleWords(Emitter &e, MmaSyncOp op, unsigned side,
                       ValueRange values) {
  if (!op.getLhsScales())
    return;
  operand.emplace(side ? op.getRhsScales() : op.getLhsScales(), values, side);
  words = operand->fragment.getWords(e);
  firstBlock = op.getFirstBlock();
  blockSize = op.getBlockSize();
}

ScaleSelector ScaleWords::get(Emitter &e, int64_t index, int64_t k) const {
  auto i16 = [&](int64_t value) { return e.constant(e.getI16Type(), value); };
  if (!operand)
    return {e.i32(0x7F7F7F7F), i16(0), i16(0)};
  Position position = operand->find(index, firstBlock + k / blockSize);
  // The 16 rows of an instruction take two lanes of the four.
  unsigned lane = position[Dim::Lane];
  return {words[position[Dim::Register] / 4], i16(position[Dim::Register] % 4),
          i16(operand->side == 0 ? lane / 2 : lane)};
}

namespace {
/// Writes the instructions of one op.
struct Multiplier {
  Multiplier(Emitter &e, MmaSyncOp op, Operands<MmaSyncOp> operands)
      : e(e), op(op), lhs(e, op, 0, operands.getLhs()),
        rhs(e, op, 1, operands.getRhs()),
        lhsScales(e, op, 0, operands.getLhsScales()),
        rhsScales(e, op, 1, operands.getRhsScales()) {}

  /// Adds one step to the four `sums` of a thread, which lie in two `rows`.
  void add(MutableArrayRef<Value> sums, std::array<int64_t, 2> rows,
           int64_t column, int64_t k);

  Emitter &e;
  MmaSyncOp op;
  FactorWords lhs, rhs;
  ScaleWords lhsScales, rhsScales;
};
} // namespace

void Multiplier::add(MutableArrayRef<Value> sums, std::array<int64_t, 2> rows,
                     int64_t column, int64_t k) {
  SmallVector<Value> a, b;
  for (unsigned half : {0, 1}) {
    a.append({lhs.get(rows[0], k, half), lhs.get(rows[1], k, half)});
    b.push_back(rhs.get(column, k, half));
  }
  std::array<int64_t, 3> shape = {16, 8, op.getStep()};
  std::array types = {getPtxType(op.getLhs().getType().getElementType()),
                      getPtxType(op.getRhs().getType().getElementType())};
  Type type = LLVM::LLVMStructType::getLiteral(
      e.getContext(), SmallVector<Type>(sums.size(), sums[0].getType()));

  Value result;
  int64_t bits = mmaDepthBits / op.getStep();
  bool isInteger = types[0] == NVVM::MMATypes::s8;
  // On GeForce, FP8 is twice as fast with scales, even if those are all one.
  if (e.target.mma.hasBlockScales && bits <= 8 && !isInteger) {
    ScaleSelector left = lhsScales.get(e, rows[0], k);
    ScaleSelector right = rhsScales.get(e, column, k);
    using enum NVVM::MMABlockScaleKind;
    using enum NVVM::ScaleVecSize;
    bool isNvfp4 = bits == 4 && op.getBlockSize() == 16;
    result = NVVM::MmaBlockScaleOp::create(
        e, type, a, b, sums, left.word, left.byte, left.thread, right.word,
        right.byte, right.thread, shape, types,
        isNvfp4     ? X4
        : bits == 4 ? X2
                    : X1,
        isNvfp4 ? NVVM::BlockScaleFormat::UE4M3 : NVVM::BlockScaleFormat::UE8M0,
        isNvfp4     ? MXF4NVF4
        : bits == 4 ? MXF4
                    : MXF8F6F4);
  } else if (bits == 8 && !isInteger) {
    // NVVM's op does not know FP8.
    auto operands = llvm::to_vector(llvm::concat<Value>(a, b, sums));
    result = e.intrinsic(("llvm.nvvm.mma.m16n8k32.row.col.f32." +
                          stringifyEnum(types[0]) + "." +
                          stringifyEnum(types[1]) + ".f32")
                             .str(),
                         type, operands);
  } else {
    result = NVVM::MmaOp::create(
        e, type, a, b, sums, shape, /*b1Op=*/std::nullopt,
        isInteger ? std::optional(NVVM::MMAIntOverflow::wrapped) : std::nullopt,
        types, std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
  }
  for (auto [index, sum] : llvm::enumerate(sums))
    sum = LLVM::ExtractValueOp::create(e, result, static_cast<int64_t>(index));
}

namespace {
/// Writes the instructions of an op on f64, of which a lane holds single
/// values.
struct DoubleMultiplier {
  DoubleMultiplier(Emitter &e, MmaSyncOp op, Operands<MmaSyncOp> operands)
      : e(e), lhs(op.getLhs(), operands.getLhs(), 0),
        rhs(op.getRhs(), operands.getRhs(), 1) {}

  /// As `Multiplier::add`, for `depth` of K: 4 or 16.
  void add(MutableArrayRef<Value> sums, ArrayRef<int64_t> rows, int64_t column,
           int64_t k, int64_t depth);

  Emitter &e;
  Operand lhs, rhs;
};
} // namespace

void DoubleMultiplier::add(MutableArrayRef<Value> sums, ArrayRef<int64_t> rows,
                           int64_t column, int64_t k, int64_t depth) {
  // The small instruction has only 8 rows.
  if (depth == 4 && rows.size() == 2) {
    add(sums.take_front(2), rows.front(), column, k, depth);
    return add(sums.take_back(2), rows.back(), column, k, depth);
  }
  auto get = [&](const Operand &factor, int64_t index, int64_t at) {
    return factor.fragment.getElement(e, factor.find(index, at)[Dim::Register]);
  };
  SmallVector<Value> a, b;
  for (int64_t at = k; at < k + depth; at += 4) {
    for (int64_t row : rows)
      a.push_back(get(lhs, row, at));
    b.push_back(get(rhs, column, at));
  }
  unsigned next = 0;
  auto spell = [&](size_t count) {
    std::string names = formatOperands(next, count);
    next += count;
    return count == 1 ? "{" + names + "}" : names;
  };
  std::string results = spell(sums.size()), left = spell(a.size());
  std::string text = llvm::formatv(
      "mma.sync.aligned.m{0}n8k{1}.row.col.f64.f64.f64.f64 {2}, {3}, {4}, {2};",
      8 * rows.size(), depth, results, left, spell(b.size()));
  llvm::copy(e.ptx(text, ValueRange(sums).getTypes(),
                   llvm::to_vector(llvm::concat<Value>(a, b, sums)),
                   /*hasEffects=*/true, sums.size()),
             sums.begin());
}

static LogicalResult check(MmaSyncOp op, const Target &target) {
  if ((op.getLhsScales() && !target.mma.hasBlockScales) ||
      (op.getStep() == mmaDepthBits / 8 && !target.mma.hasFp8 &&
       !op.getType().getElementType().isInteger()))
    return op.emitOpError()
           << "has factors that " << target.name << " cannot multiply";
  for (OpOperand &operand : op->getOpOperands())
    if (*getLayout(operand.get().getType()) !=
        op.getOperandLayout(operand.getOperandNumber()))
      return op.emitOpError(
          "needs registers in the layouts of the instruction");
  return success();
}

static Lowered lowerMmaSync(Emitter &e, MmaSyncOp op,
                            Operands<MmaSyncOp> operands) {
  if (failed(check(op, e.target)))
    return failure();
  const LinearLayout &layout = *getLayout(op.getType());
  auto getCoordinate = [&](unsigned index, unsigned axis) {
    return layout.getCoordinate(layout.apply(Dim::Register, index), axis);
  };

  Type type = op.getType().getElementType();
  std::optional<Multiplier> words;
  std::optional<DoubleMultiplier> doubles;
  if (type.isF64())
    doubles.emplace(e, op, operands);
  else
    words.emplace(e, op, operands);
  SmallVector<Value> sums = operands.getAcc();
  // A column that the first warp skips is padding in all the others too.
  int64_t used = op.getColumns().value_or(layout.getShape()[1]);
  int64_t depth = op.getLhs().getType().getDimSize(1) / op.getShares();
  int64_t step = doubles && depth >= 16 && e.target.mma.hasLargeFloat64
                     ? 16
                     : op.getStep();
  for (int64_t k = 0; k < depth; k += step) {
    for (unsigned first = 0; first < sums.size(); first += 4) {
      MutableArrayRef<Value> own = MutableArrayRef(sums).slice(first, 4);
      std::array<int64_t, 2> rows = {getCoordinate(first, 0),
                                     getCoordinate(first + 2, 0)};
      int64_t column = getCoordinate(first, 1);
      // As constants, the sums that are skipped take no registers.
      if (column >= used)
        llvm::fill(
            own,
            LLVM::ConstantOp::create(e, type, e.getZeroAttr(type)).getResult());
      else if (doubles)
        doubles->add(own, rows, column, k, step);
      else if (words)
        words->add(own, rows, column, k);
    }
  }
  return sums;
}

void lowering::populateMmaSyncPatterns(Patterns &patterns) {
  patterns.add(lowerMmaSync);
}
