//===- DecodeFp4.cpp - FP4 without a conversion instruction ---------------===//

#include "DecodeFp4.h"

#include "Casts.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

static constexpr uint32_t byteSigns = 0x80808080;

Value lowering::selectBits(Emitter &e, Value chosen, Value rest,
                           uint32_t mask) {
  return e.ptx("lop3.b32 $0, $1, $2, " + Twine(mask) + ", 0xE4;",
               e.getI32Type(), {chosen, rest}, /*hasEffects=*/false)[0];
}

/// `layout` with the register of `element` at `position`.
static LinearLayout placeRegister(LinearLayout layout, uint32_t element,
                                  unsigned position) {
  SmallVector<uint32_t> bases(layout.getBases(Dim::Register));
  llvm::erase(bases, element);
  bases.insert(bases.begin() + position, element);
  return layout.setBases(Dim::Register, bases);
}

/// One selection puts the signs and magnitudes of two pairs at the right
/// distance, which makes 11 instructions. Four are left shifts, which the
/// multiplier can take from the integer unit.
static std::array<Value, 4> moveFields(Emitter &e, Value word, bool isBF16) {
  int distance = isBF16 ? 6 : 3, gap = isBF16 ? 4 : 8;
  uint32_t signs = (0x8000 | 0x8000 >> gap) * 0x10001;
  uint32_t fields = (0x8000 | 0x7000 >> distance) * 0x10001;
  std::array<Value, 4> pairs;
  for (int first : {0, 12 - gap}) {
    Value magnitudes =
        first ? e.shl(word, first - distance) : e.lshr(word, distance);
    Value both = selectBits(e, e.shl(word, first), magnitudes, signs);
    for (int second : {0, gap})
      pairs[3 - (first + second) / 4] = e.bitAnd(e.shl(both, second), fields);
  }
  return pairs;
}

Fragment lowering::moveFp4Fields(Emitter &e, const Fragment &values, Type type,
                                 const LinearLayout &from,
                                 const LinearLayout &to) {
  ArrayRef<uint32_t> wanted = to.getBases(Dim::Register);
  LinearLayout order =
      wanted.size() < 3 ? from : placeRegister(from, wanted[0], 2);
  SmallVector<Value> words;
  for (Value word : reorder(values, from, order).getWords(e))
    llvm::append_range(words, moveFields(e, word, type.isBF16()));
  Fragment moved = Fragment::fromWords(e, type, 2 * words.size(), words)
                       .gather(values.size(), [](unsigned i) {
                         return i / 8 * 8 + i % 4 * 2 + i % 8 / 4;
                       });
  return reorder(moved, order, to);
}

Fragment lowering::relabelFp4(Emitter &e, const Fragment &values,
                              const LinearLayout &from,
                              const LinearLayout &to) {
  auto merge = [&](Value signs, Value magnitudes) {
    return e.bitOr(e.bitAnd(signs, byteSigns),
                   e.bitAnd(magnitudes, 0x1C1C1C1C));
  };
  SmallVector<Value> words;
  for (Value word : values.getWords(e)) {
    words.push_back(merge(e.shl(word, 4), e.shl(word, 2)));
    words.push_back(merge(word, e.lshr(word, 2)));
  }
  // The even elements of a word came first, then the odd ones.
  Fragment bytes = Fragment::fromWords(e, e.getType<Float8E4M3FNType>(),
                                       4 * words.size(), words)
                       .gather(values.size(), [](unsigned i) {
                         return i / 8 * 8 + i % 2 * 4 + i % 8 / 2;
                       });
  // They are widened as they lie, if that pairs them as `to` does.
  ArrayRef<uint32_t> bases = from.getBases(Dim::Register);
  bool isPaired =
      bases.size() >= 3 && bases[1] == to.getBases(Dim::Register)[0];
  LinearLayout order = isPaired ? placeRegister(from, bases[0], 2) : from;
  return reorder(convertFloats(e, reorder(bytes, from, order), e.getF16Type()),
                 order, to);
}

/// The eight magnitudes of a block as e4m3, which fill two words. A code is
/// eight times an exponent, as an e4m3 is, so scaling is adding.
static std::pair<Value, Value> makeTable(Emitter &e, Value code) {
  constexpr int64_t codeOfLeastHalf = 144;
  auto fill = [&](int64_t bytes, int64_t steps) {
    return e.add(e.mul(code, bytes),
                 static_cast<int32_t>(steps - codeOfLeastHalf * bytes));
  };
  return {fill(0x01010100, 0x0C080000), fill(0x01010101, 0x1C181410)};
}

std::optional<Fragment>
lowering::lookUpFp8(Emitter &e, const Fragment &values,
                    const LinearLayout &from, const LinearLayout &to,
                    uint32_t blockBits, function_ref<Value(uint32_t)> getCode) {
  // A word's bytes are ordered as the result's, and its nibbles give two words.
  ArrayRef<uint32_t> bytes = to.getBases(Dim::Register).take_front(2);
  auto isInBlock = [&](uint32_t basis) { return (basis & ~blockBits) == 0; };
  ArrayRef<uint32_t> bases = from.getBases(Dim::Register);
  const auto *nibble = llvm::find_if(bases, [&](uint32_t basis) {
    return isInBlock(basis) && !llvm::is_contained(bytes, basis);
  });
  if (nibble == bases.end() || !llvm::all_of(bytes, isInBlock))
    return std::nullopt;
  LinearLayout order = placeRegister(to, *nibble, 0);

  SmallVector<Value> words;
  for (auto [index, word] :
       llvm::enumerate(reorder(values, from, order).getWords(e))) {
    auto [small, large] =
        makeTable(e, getCode(order.apply(Dim::Register, 8 * index)));
    Value codes = e.bitAnd(word, 0x77777777);
    Value low = e.permute(small, large, codes);
    Value high = e.permute(small, large, e.lshr(codes, 16));
    words.push_back(
        selectBits(e, e.shl(word, 4), e.permute(low, high, 0x6420), byteSigns));
    words.push_back(
        selectBits(e, word, e.permute(low, high, 0x7531), byteSigns));
  }
  return reorder(Fragment::fromWords(e, e.getType<Float8E4M3FNType>(),
                                     values.size(), words),
                 placeRegister(to, *nibble, 2), to);
}
