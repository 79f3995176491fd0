//===- Target.cpp - What differs between GPUs -----------------------------===//

#include "quartile/Target/Target.h"

#include "llvm/ADT/SmallVectorExtras.h"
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

static constexpr MmaTraits getTcgen05(bool hasInt8, bool hasDeepFp4) {
  return {
      .family = MmaFamily::Tcgen05,
      .instruction = "tcgen05.mma",
      .leastRows = 128,
      .leastColumns = 16,
      .leastTransposableBits = 8,
      .hasInt8 = hasInt8,
      .hasBlockScales = true,
      .padsFp4 = true,
      .hasDeepFp4 = hasDeepFp4,
      .takesLhsFromTensorMemory = true,
      .hasPairs = true,
      .hasOneIssuer = true,
  };
}

static constexpr MmaTraits getMmaSync(unsigned capability) {
  return {
      .family = MmaFamily::MmaSync,
      .instruction = "mma.sync",
      .leastRows = 16,
      .leastColumns = 8,
      .leastTransposableBits = 16,
      .hasFp8 = capability >= 89,
      .hasFloat64 = true,
      .hasLargeFloat64 = capability >= 90,
      .hasBlockScales = capability >= 120,
      .hasShortFp8Sums = capability == 89,
      .takesLhsFromRegisters = true,
      .needsFactorsInRegisters = true,
  };
}

static constexpr Rates a100 = {
    .gpu = "A100",
    .multiprocessors = 108,
    .dramBytesPerSecond = 2.039e12,
    .f16FlopsPerSecond = 312e12,
    .f16FlopsPerCycle = 2048,
};

static constexpr Rates rtx3090 = {
    .gpu = "RTX 3090",
    .multiprocessors = 82,
    .dramBytesPerSecond = 0.936e12,
    .f16FlopsPerSecond = 71e12,
    .f16FlopsPerCycle = 512,
};

static constexpr Rates rtx4090 = {
    .gpu = "RTX 4090",
    .multiprocessors = 128,
    .dramBytesPerSecond = 1.008e12,
    .f16FlopsPerSecond = 165e12,
    .f16FlopsPerCycle = 512,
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

static constexpr Rates rtx5090 = {
    .gpu = "RTX 5090",
    .multiprocessors = 170,
    .dramBytesPerSecond = 1.792e12,
    .f16FlopsPerSecond = 209.5e12,
    .f16FlopsPerCycle = 512,
    .scaledSpeedup = 2,
};

static constexpr Rates gb10 = {
    .gpu = "GB10",
    .multiprocessors = 48,
    .dramBytesPerSecond = 0.273e12,
    .f16FlopsPerSecond = 125e12,
    .f16FlopsPerCycle = 1024,
};

/// Of every GPU that is not made for data centres.
static constexpr unsigned smallSharedBytes = 99 * 1024;

static constexpr Target getSm8x(llvm::StringLiteral name, unsigned capability,
                                Rates rates) {
  return {
      .name = name,
      .ptxFeature = "+ptx86",
      .mma = getMmaSync(capability),
      .hasFp8Conversions = capability >= 89,
      .hasMatrixStores = false,
      .hasSignlessExtremes = capability >= 86,
      .hasWideAtomics = false,
      .hasRoles = false,
      .hasTma = false,
      .hasMulticast = false,
      .hasDependentLaunch = false,
      .rates = rates,
      .ctasPerCluster = 1,
      .ctasPerSm = 16,
      .sharedBytes = capability == 80 ? 163 * 1024 : smallSharedBytes,
  };
}

static constexpr Target getSm10x(llvm::StringLiteral name, bool hasInt8,
                                 bool hasDeepFp4 = false) {
  return {
      .name = name,
      .ptxFeature = "+ptx88",
      .mma = getTcgen05(hasInt8, hasDeepFp4),
      .hasFp4Conversions = true,
      .hasRandomRounding = name.data()[name.size() - 1] == 'a',
      .loadBytes = 32,
      .hasLaunchControl = true,
      .rates = b200,
      .tensorMemoryColumns = 512,
  };
}

static constexpr Target getSm12x(llvm::StringLiteral name, Rates rates) {
  return {
      .name = name,
      .ptxFeature = "+ptx88",
      .mma = getMmaSync(120),
      .hasFp4Conversions = true,
      // It assembles, but to a call into the driver.
      .hasMulticast = false,
      .rates = rates,
      .ctasPerSm = 24,
      .sharedBytes = smallSharedBytes,
  };
}

static constexpr Target targets[] = {
    getSm8x("sm_80", 80, a100),
    getSm8x("sm_86", 86, rtx3090),
    getSm8x("sm_89", 89, rtx4090),
    {.name = "sm_90a", .ptxFeature = "+ptx86", .mma = wgmma, .rates = h100},
    getSm10x("sm_100a", /*hasInt8=*/true),
    getSm10x("sm_100f", /*hasInt8=*/false),
    getSm10x("sm_103a", /*hasInt8=*/false, /*hasDeepFp4=*/true),
    getSm12x("sm_120a", rtx5090),
    getSm12x("sm_120f", rtx5090),
    getSm12x("sm_121a", gb10),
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

const Target &Target::withMmaSync() const {
  if (mma.family == MmaFamily::MmaSync)
    return *this;
  static const auto variants =
      llvm::map_to_vector<std::size(targets)>(getAll(), [](Target variant) {
        variant.mma = getMmaSync(90);
        variant.hasRoles = variant.hasTma = variant.hasMulticast = false;
        variant.ctasPerCluster = 1;
        variant.tensorMemoryColumns = 0;
        return variant;
      });
  return variants[lookup(name) - targets];
}

const Target *Target::lookup(llvm::StringRef name) {
  for (const Target &target : targets)
    if (target.name == name)
      return &target;
  return nullptr;
}
