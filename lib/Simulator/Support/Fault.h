//===- Fault.h - How the simulator gives up ---------------------*- C++ -*-===//
//
// A fault can arise in the innermost loop of any instruction, and always ends
// the launch, so it is an exception. The public interface turns it into an
// `llvm::Error`.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_SUPPORT_FAULT_H
#define QUARTILE_SIMULATOR_SUPPORT_FAULT_H

#include "llvm/Support/FormatVariadic.h"

#include <string>

namespace quartile::sim {

struct Fault {
  enum class Kind : uint8_t { Other, Race, Poison };

  std::string message;
  Kind kind = Kind::Other;
  /// The message already names the warp and the instruction.
  bool isLocated = false;
};

template <typename... Arguments>
std::string format(const char *pattern, Arguments &&...arguments) {
  return llvm::formatv(pattern, std::forward<Arguments>(arguments)...).str();
}

template <typename... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const char *pattern,
                                                 Arguments... arguments) {
  throw Fault{format(pattern, arguments...)};
}

/// Reports a use of something that nothing wrote.
[[noreturn, gnu::cold, gnu::noinline]] inline void
failOnPoison(llvm::StringRef use) {
  throw Fault{format("poison reaches {0}: it comes from memory or a register "
                     "that nothing wrote, or from an undefined result",
                     use),
              Fault::Kind::Poison};
}

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_SUPPORT_FAULT_H
