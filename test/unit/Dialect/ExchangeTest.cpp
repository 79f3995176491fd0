//===- ExchangeTest.cpp - Plans for scratch memory ------------------------===//

#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"

#include "gtest/gtest.h"

#include <map>
#include <random>
#include <set>

using namespace quartile;
using namespace quartile::tilegpu;

static LinearLayout makeRandomLayout(std::mt19937 &random, unsigned numBits) {
  std::vector<uint32_t> bits;
  for (unsigned bit : llvm::seq(numBits))
    bits.push_back(1u << bit);
  std::ranges::shuffle(bits, random);
  llvm::ArrayRef<uint32_t> all = bits;
  return LinearLayout(LinearLayout::Storage::Registers, {int64_t{1} << numBits})
      .setBases(Dim::Lane, all.take_front(5))
      .setBases(Dim::Warp, all.slice(5, 2))
      .setBases(Dim::Register, all.drop_front(7));
}

/// The most words that one step of a warp's widest access needs from one bank.
static size_t countConflicts(const ScratchPlan &plan,
                             const LinearLayout &layout,
                             unsigned elementBytes) {
  unsigned bytes = elementBytes;
  for (uint32_t basis : plan.layout.getBases(Dim::Offset)) {
    if (bytes == 16 ||
        !llvm::is_contained(layout.getBases(Dim::Register), basis))
      break;
    bytes *= 2;
  }
  std::map<uint32_t, std::set<uint32_t>> wordsByBank;
  size_t most = 0;
  for (uint32_t lane : llvm::seq(std::min(32u, 128 / bytes))) {
    uint32_t element = layout.apply(Dim::Lane, lane) & ~plan.roundBits;
    uint32_t word = plan.layout.locate(Dim::Offset, element) * elementBytes / 4;
    wordsByBank[word % 32].insert(word);
    most = std::max(most, wordsByBank[word % 32].size());
  }
  return most;
}

TEST(ScratchPlan, FitsAndHasNoBankConflicts) {
  std::mt19937 random(0);
  for (unsigned trial = 0; trial < 2000; ++trial) {
    SCOPED_TRACE(trial);
    unsigned numBits = 7 + random() % 9, elementBytes = 1u << random() % 4;
    LinearLayout from = makeRandomLayout(random, numBits);
    LinearLayout to = makeRandomLayout(random, numBits);
    ScratchPlan plan(from, to, 8 * elementBytes);

    ASSERT_LE(plan.bytes, maxScratchBytes);
    ASSERT_EQ(plan.bytes << llvm::popcount(plan.roundBits),
              elementBytes << numBits);
    ASSERT_EQ(plan.roundBits & ~getElementBits(to, Dim::Register), 0u);
    for (uint32_t left = plan.roundBits; left; left &= left - 1)
      plan.layout.append(Dim::Offset, left & -left);
    ASSERT_TRUE(plan.layout.coversTile());
    ASSERT_EQ(countConflicts(plan, from, elementBytes), 1u);
    ASSERT_EQ(countConflicts(plan, to, elementBytes), 1u);
  }
}

TEST(ScratchPlan, TransposesHalvesAsMatrices) {
  std::mt19937 random(0);
  for (unsigned trial = 0; trial < 500; ++trial) {
    SCOPED_TRACE(trial);
    unsigned numBits = 10 + random() % 6;
    LinearLayout from = makeRandomLayout(random, numBits);
    llvm::ArrayRef<uint32_t> row = from.getBases(Dim::Register).take_front(3);
    LinearLayout to = makeRandomLayout(random, numBits);
    std::vector<uint32_t> bits;
    for (Dim dim : {Dim::Lane, Dim::Warp, Dim::Register})
      for (uint32_t bit : to.getBases(dim))
        if (!llvm::is_contained(row, bit))
          bits.push_back(bit);
    bits.insert(bits.begin() + 2, row.begin(), row.end());
    llvm::ArrayRef<uint32_t> all = bits;
    to.setBases(Dim::Lane, all.take_front(5))
        .setBases(Dim::Warp, all.slice(5, 2))
        .setBases(Dim::Register, all.drop_front(7));
    ScratchPlan plan(from, to, 16);

    ASSERT_LE(plan.bytes, maxScratchBytes);
    ASSERT_EQ(plan.layout.getBases(Dim::Offset).take_front(3), row);
    for (uint32_t left = plan.roundBits; left; left &= left - 1)
      plan.layout.append(Dim::Offset, left & -left);
    ASSERT_TRUE(plan.layout.coversTile());
    ASSERT_EQ(countConflicts(plan, from, 2), 1u);
    // A matrix is read as if eight lanes each read one of its rows.
    to.setBases(Dim::Lane, {all[7], all[0], all[1]})
        .setBases(Dim::Register, row);
    ASSERT_EQ(countConflicts(plan, to, 2), 1u);
  }
}
