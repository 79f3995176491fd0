//===- Families.h - The lowering of each tensor core ------------*- C++ -*-===//

#ifndef QUARTILE_CONVERSION_TILEGPUTONVVM_TENSORCORE_FAMILIES_H
#define QUARTILE_CONVERSION_TILEGPUTONVVM_TENSORCORE_FAMILIES_H

#include "Roles/Schedule.h"

namespace quartile::lowering {

void populateMmaSyncPatterns(Patterns &patterns);
void populateTcgen05Patterns(Patterns &patterns, const Schedule &schedule);
void populateWgmmaPatterns(Patterns &patterns, const Schedule &schedule);

/// The patterns of the target's family. The ops of any other stay illegal.
inline void populateTensorCorePatterns(Patterns &patterns,
                                       const Schedule &schedule) {
  switch (patterns.target.mma.family) {
  case MmaFamily::MmaSync:
    return populateMmaSyncPatterns(patterns);
  case MmaFamily::Wgmma:
    return populateWgmmaPatterns(patterns, schedule);
  case MmaFamily::Tcgen05:
    return populateTcgen05Patterns(patterns, schedule);
  }
}

} // namespace quartile::lowering

#endif // QUARTILE_CONVERSION_TILEGPUTONVVM_TENSORCORE_FAMILIES_H
