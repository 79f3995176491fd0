//===- Target.cpp - What differs between GPUs -----------------------------===//

#include "quartile/Target/Target.h"

#include "llvm/Support/MathExtras.h"

using namespace quartile;

static constexpr MmaTraits wgmma = {
    .family = MmaFamily::Wgmma,
    .instruction = "wgmma",
    .leastRows = 64,
    .leastColumns = 8,
    .leastTransposableBits = 16,
    .hasShortFp8Sums = true,
    .takesLhsFromRegisters = true,
};

static constexpr MmaTraits tcgen05 = {
    .family = MmaFamily::Tcgen05,
    .instruction = "tcgen05.mma",
    .leastRows = 128,
    .leastColumns = 16,
    .leastTransposableBits = 8,
    .hasBlockScales = true,
    .skipsColumns = true,
    .hasPairs = true,
    .hasOneIssuer = true,
};

/// The chips of the family differ in nothing that the compiler uses.
static constexpr Target getBlackwell(llvm::StringLiteral name) {
  return {
      .name = name,
      .ptxFeature = "+ptx88",
      .mma = tcgen05,
      .hasFp4Conversions = true,
      .tensorMemoryColumns = 512,
  };
}

static constexpr Target targets[] = {
    {
        .name = "sm_90a",
        .ptxFeature = "+ptx86",
        .mma = wgmma,
        .hasFp4Conversions = false,
        .tensorMemoryColumns = 0,
    },
    getBlackwell("sm_100a"),
    getBlackwell("sm_100f"),
    getBlackwell("sm_103a"),
};

unsigned Target::getSharedBytes(unsigned residents) const {
  // The system takes this much from each CTA.
  constexpr unsigned reserved = 1024;
  return llvm::alignDown((sharedBytes + reserved) / residents, 128) - reserved;
}

unsigned Target::getRegistersPerThread(unsigned threads) const {
  // Each quarter of an SM has its own registers, and gives them out in eights.
  unsigned share = registersPerCta / llvm::alignTo(threads, 128);
  return std::min(registersPerThread, llvm::alignDown(share, 8));
}

llvm::ArrayRef<Target> Target::getAll() { return targets; }

const Target *Target::lookup(llvm::StringRef name) {
  for (const Target &target : targets)
    if (target.name == name)
      return &target;
  return nullptr;
}
