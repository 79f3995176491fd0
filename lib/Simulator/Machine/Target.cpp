//===- Target.cpp - The GPU that a module is written for ------------------===//

#include "Machine/Target.h"

#include "Support/Fault.h"

#include <algorithm>
#include <array>

namespace quartile::sim {

unsigned Capacities::countClusterPlaces(unsigned size) const {
  unsigned working = size > 4   ? inLargeClusters
                     : size > 2 ? inSmallClusters
                                : multiprocessors;
  return std::max(working / size, 1U);
}

/// ThunderKittens and QuickRunCUDA report the B200's SMs in clusters, and
/// Accel-Sim's microbenchmarks the H100's in clusters of 8. The other figures
/// for clusters are assumed.
Capacities getCapacities(llvm::StringRef target) {
  struct Row {
    unsigned architecture;
    Capacities capacities;
  };
  constexpr unsigned kib = 1024;
  static constexpr std::array rows = {
      Row{80, {163 * kib, 1, 64, 108}},             // A100
      Row{86, {99 * kib, 1, 48, 82}},               // RTX 3090
      Row{89, {99 * kib, 1, 48, 128}},              // RTX 4090
      Row{90, {227 * kib, 16, 64, 132, 120, 120}},  // H100
      Row{100, {227 * kib, 16, 64, 148, 132, 120}}, // B200
      Row{120, {99 * kib, 8, 48, 170, 160, 160}},   // RTX 5090
      Row{121, {99 * kib, 8, 48, 48, 48, 32}},      // GB10
  };
  Capacities capacities = rows.front().capacities;
  unsigned architecture = 0;
  if (target.substr(3).rtrim("af").getAsInteger(10, architecture))
    return capacities;
  for (const Row &row : rows)
    if (row.architecture <= architecture)
      capacities = row.capacities;
  return capacities;
}

/// The first version of PTX that has the target, or 0 for the older targets.
static unsigned getFirstVersion(const Target &target) {
  if (target.isFamily || target.architecture == 103 ||
      target.architecture == 121)
    return 88;
  return target.architecture == 120 ? 87 : 0;
}

Target Target::parse(llvm::StringRef name, unsigned version) {
  Target target{.name = name.str(), .version = version};
  llvm::StringRef text = name.substr(3);
  target.isFamily = text.consume_back("f");
  target.isSpecific = target.isFamily || text.consume_back("a");
  if (text.getAsInteger(10, target.architecture) ||
      (target.isSpecific && target.architecture < 90) ||
      (target.isFamily && target.architecture < 100))
    fail("the PTX has the unknown target {0}", name);
  if (unsigned first = getFirstVersion(target); version < first)
    fail("the target {0} needs PTX version {1}.{2}", name, first / 10,
         first % 10);
  target.capacities = getCapacities(name);
  return target;
}

} // namespace quartile::sim
