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
    .hasPairs = true,
    .hasOneIssuer = true,
};

static constexpr Rates h100 = {
    .gpu = "H100",
    .multiprocessors = 132,
    .dramBytesPerSecond = 3.35e12,
    .f16FlopsPerSecond = 0.989e15,
    .f16FlopsPerCycle = 4096,
};

static constexpr Rates b200 = {
    .gpu = "B200",
    .multiprocessors = 148,
    .dramBytesPerSecond = 7.67e12,
    .f16FlopsPerSecond = 2.25e15,
    .f16FlopsPerCycle = 8192,
};

/// The chips of the family differ in nothing that the compiler uses.
static constexpr Target getBlackwell(llvm::StringLiteral name) {
  return {
      .name = name,
      .ptxFeature = "+ptx88",
      .mma = tcgen05,
      .hasFp4Conversions = true,
      .hasTma = true,
      .hasDependentLaunch = true,
      .rates = b200,
      .ctasPerCluster = 8,
      .tensorMemoryColumns = 512,
  };
}

static constexpr Target targets[] = {
    {
        .name = "sm_90a",
        .ptxFeature = "+ptx86",
        .mma = wgmma,
        .hasFp4Conversions = false,
        .hasTma = true,
        .hasDependentLaunch = true,
        .rates = h100,
        .ctasPerCluster = 8,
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
