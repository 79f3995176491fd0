//===- Fault.h - How the simulator gives up ---------------------*- C++ -*-===//
//
// A fault can arise in the innermost loop of any instruction, and always ends
// the launch, so it is an exception. The public interface turns it into an
// `llvm::Error`.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_SUPPORT_FAULT_H
#define QUARTILE_SIMULATOR_SUPPORT_FAULT_H

#include "quartile/Simulator/Checks.h"

#include "llvm/Support/FormatVariadic.h"

#include <string>

namespace quartile::sim {

struct Fault {
  std::string message;
  Check check = Check::Ptx;
  /// It is about two accesses to memory.
  bool isRace = false;
  /// The message already names the warp and the instruction.
  bool isLocated = false;
};

template <typename... Arguments>
std::string format(const char *pattern, Arguments &&...arguments) {
  return llvm::formatv(pattern, std::forward<Arguments>(arguments)...).str();
}

template <typename... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void
fail(Check check, const char *pattern, Arguments... arguments) {
  throw Fault{format(pattern, arguments...), check};
}

/// Refuses what is known to be wrong before anything runs.
template <typename... Arguments>
[[noreturn, gnu::cold]] void fail(const char *pattern, Arguments... arguments) {
  fail(Check::Ptx, pattern, arguments...);
}

/// What follows a call must be safe for the host although the rule is broken.
template <typename... Arguments>
[[gnu::cold]] void failUnlessWaived(Checks checks, Check check,
                                    const char *pattern,
                                    Arguments... arguments) {
  if (checks.has(check))
    fail(check, pattern, arguments...);
}

/// Reports a use of something that nothing wrote, unless that is waived.
[[gnu::cold, gnu::noinline]] inline void reportPoison(Checks checks,
                                                      llvm::StringRef use) {
  failUnlessWaived(checks, Check::Poison,
                   "poison reaches {0}: it comes from memory or a register "
                   "that nothing wrote, or from an undefined result",
                   use);
}

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_SUPPORT_FAULT_H
