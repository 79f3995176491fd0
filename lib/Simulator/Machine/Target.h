//===- Target.h - The GPU that a module is written for ----------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_MACHINE_TARGET_H
#define QUARTILE_SIMULATOR_MACHINE_TARGET_H

#include "llvm/ADT/StringRef.h"

#include <string>

namespace quartile::sim {

struct Capacities {
  /// How many clusters of `size` CTAs get SMs of their own, at least one. A
  /// cluster must lie in one GPC, so larger ones leave some SMs idle.
  unsigned countClusterPlaces(unsigned size) const;

  /// Static and dynamic together, for one CTA.
  unsigned sharedBytes = 0;
  unsigned clusterSize = 0;
  unsigned warpsPerMultiprocessor = 0;
  /// Those of one well-known GPU with this target.
  unsigned multiprocessors = 0;
  /// How many of them work in clusters of 3 or 4 CTAs, and in larger ones.
  unsigned inSmallClusters = 0;
  unsigned inLargeClusters = 0;
};

/// Takes a name such as sm_90a. An architecture that is not known gets those of
/// the known one before it, or else of the oldest.
Capacities getCapacities(llvm::StringRef target);

struct Target {
  /// Takes the operands of `.target` and `.version`.
  static Target parse(llvm::StringRef name, unsigned version);

  std::string name;
  /// 90 for sm_90a.
  unsigned architecture = 0;
  /// Whether the name ends in `a` or `f`.
  bool isSpecific = false;
  /// Whether it ends in `f`: the code must run on a whole family of chips.
  bool isFamily = false;
  /// Ten times the major version of PTX, plus the minor.
  unsigned version = 0;
  Capacities capacities;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_TARGET_H
