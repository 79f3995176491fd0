//===- Meter.cpp - Count the work of a CTA --------------------------------===//

#include "Machine/Meter.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/MathExtras.h"

namespace quartile::sim {

static constexpr unsigned bankCount = 32;
static constexpr unsigned bankBytes = 4;
static constexpr unsigned wavefrontBytes = bankCount * bankBytes;

void SectorSet::insert(uint64_t first, uint64_t last) {
  for (; first <= last; first = (first | 63) + 1) {
    uint64_t count = std::min(last, first | 63) - first + 1;
    words[first / 64] |= lowBits(count) << (first % 64);
  }
}

void SectorSet::insert(const SectorSet &other) {
  for (auto [index, bits] : other.words)
    words[index] |= bits;
}

uint64_t SectorSet::getBytes(uint64_t begin, uint64_t end) const {
  uint64_t count = 0;
  uint64_t first = begin / sectorBytes;
  uint64_t last = (end - 1) / sectorBytes;
  for (auto [index, bits] : words) {
    if (index < first / 64 || index > last / 64)
      continue;
    uint64_t before = index == first / 64 ? lowBits(first % 64) : 0;
    count += std::popcount(bits & ~before &
                           lowBits(index == last / 64 ? (last % 64) + 1 : 64));
  }
  return count * sectorBytes;
}

void Meter::countGlobal(uint64_t address, uint64_t size, bool isWrite) {
  if (size == 0)
    return;
  uint64_t first = address / sectorBytes;
  uint64_t last = (address + size - 1) / sectorBytes;
  (isWrite ? writtenSectors : readSectors).insert(first, last);
  (isWrite ? counters.globalWrittenBytes : counters.globalReadBytes) +=
      (last - first + 1) * sectorBytes;
}

void Meter::countGlobal(const Lanes<uint64_t> &addresses, LaneMask lanes,
                        bool isWrite) {
  llvm::SmallVector<uint64_t, warpSize> sectors;
  for (unsigned lane : EachLane(lanes)) {
    uint64_t sector = addresses[lane] / sectorBytes;
    if (llvm::is_contained(llvm::reverse(sectors), sector))
      continue;
    sectors.push_back(sector);
    countGlobal(addresses[lane], 1, isWrite);
  }
}

void Meter::countShared(uint64_t bytes, bool isWrite) {
  (isWrite ? counters.sharedWrittenBytes : counters.sharedReadBytes) += bytes;
  counters.sharedWavefronts += llvm::divideCeil(bytes, wavefrontBytes);
}

/// The most distinct words that any bank must give to `lanes`. Accesses are
/// aligned, so two collide in all of their banks or in none.
static unsigned countWavefronts(const Lanes<uint64_t> &addresses,
                                LaneMask lanes) {
  std::array<LaneMask, bankCount> users = {};
  int most = 0;
  for (unsigned lane : EachLane(lanes)) {
    uint64_t word = addresses[lane] / bankBytes;
    LaneMask &bank = users[word % bankCount];
    bool isBroadcast = false;
    for (unsigned other : EachLane(bank))
      isBroadcast |= addresses[other] / bankBytes == word;
    if (!isBroadcast)
      most = std::max(most, std::popcount(bank |= laneBit(lane)));
  }
  return most;
}

unsigned Meter::countShared(const Lanes<uint64_t> &addresses, LaneMask lanes,
                            unsigned size, bool isWrite, unsigned pc) {
  (isWrite ? counters.sharedWrittenBytes : counters.sharedReadBytes) +=
      uint64_t(size) * std::popcount(lanes);
  // Wide accesses are served to half or a quarter of the warp at a time.
  unsigned phaseLanes = wavefrontBytes / std::max(size, bankBytes);
  uint64_t before = counters.sharedWavefronts;
  for (unsigned first = 0; first < warpSize; first += phaseLanes) {
    unsigned wavefronts =
        countWavefronts(addresses, lanes & (lowBits(phaseLanes) << first));
    counters.sharedWavefronts += wavefronts;
    if (wavefronts > 1) {
      counters.bankConflicts += wavefronts - 1;
      conflictsByPc[pc] += wavefronts - 1;
    }
  }
  return counters.sharedWavefronts - before;
}

void Meter::countMma(unsigned m, unsigned n, unsigned k, unsigned fullDepth,
                     bool isIssuer) {
  unsigned kind = llvm::Log2_32(fullDepth / 8);
  counters.mmas[kind] += isIssuer;
  counters.flops[kind] += uint64_t(2) * m * n * k;
}

} // namespace quartile::sim
