//===- Simulator.h - Run PTX on the CPU -------------------------*- C++ -*-===//
//
// Executes the text of a kernel for Hopper or Blackwell, and reports the races,
// deadlocks and illegal operations that a GPU would let pass in silence. Global
// addresses are host addresses. See docs/guides/simulator.md for the model.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_SIMULATOR_H
#define QUARTILE_SIMULATOR_SIMULATOR_H

#include "quartile/Simulator/Checks.h"
#include "quartile/Simulator/Profile.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace quartile::sim {

struct Program;

using Dim3 = std::array<unsigned, 3>;

/// Host memory that a kernel may use as global memory.
struct Buffer {
  uint64_t address = 0;
  uint64_t size = 0;
  bool writable = true;
  /// For reports: what the user calls it, if anything, and the address and size
  /// of its element 0.
  std::string name = {};
  uint64_t origin = 0;
  unsigned elementBytes = 1;
  /// Which bits are poison, if the buffer may hold any. Bulk copies ignore it.
  uint8_t *poison = nullptr;
};

struct Parameter {
  enum class Kind : uint8_t { Bits, Integer, Float, Bytes };

  std::string name;
  Kind kind = Kind::Bits;
  unsigned size = 0;
};

/// The side of a launch that faces the user.
struct Console {
  /// Called about ten times a second on the launching thread, with the numbers
  /// of finished and of all CTAs. Returning false cancels the launch.
  std::function<bool(uint64_t, uint64_t)> keepGoing;
  /// Receives what the kernel prints, on the launching thread.
  std::function<void(llvm::StringRef)> print;
  /// If set, the launch counts its work. Called on the launching thread, once
  /// the launch has succeeded.
  std::function<void(const Profile &)> report;
  /// Whether that profile is to have a recording.
  bool records = false;
};

struct LaunchOptions {
  static constexpr uint64_t defaultMaxSteps = 20'000'000;

  /// In CTAs.
  Dim3 grid = {1, 1, 1};
  Dim3 block = {1, 1, 1};
  /// By default, what the kernel requires, or one CTA.
  std::optional<Dim3> cluster;
  /// Dynamic shared memory per CTA.
  uint64_t sharedBytes = 0;
  /// The address of each parameter's value.
  llvm::ArrayRef<const void *> parameters;
  std::vector<Buffer> buffers;

  /// The only clusters to run, in ascending order. The first axis of the grid
  /// varies fastest in their numbers. Empty means all.
  std::vector<uint64_t> sample;
  /// Such clusters cannot be sampled, and run in order on one host thread.
  bool waitsForEarlierClusters = false;
  uint64_t seed = 0;
  Checks checks = Checks();
  /// Whether to look for races between CTAs on global memory. Such a launch
  /// uses one host thread.
  bool findsGlobalRaces = false;
  /// The most memory that this may take.
  uint64_t maxRaceBytes = uint64_t(2) << 30;
  /// If each cluster runs one program, gives its id from the cluster's number.
  std::function<Dim3(uint64_t)> locateProgram = {};
  /// Whether the launch may start early even if the kernel never waits.
  bool isDependent = false;
  /// The most instructions that one warp may execute.
  uint64_t maxSteps = defaultMaxSteps;
  /// Host threads; 0 means one for each available core.
  unsigned threads = 0;
  Console console;

  /// Whether the launch must remember its accesses to global memory.
  bool needsHistory() const {
    return findsGlobalRaces &&
           (checks.has(Check::GlobalRace) || checks.has(Check::RepeatedStore));
  }
};

/// The SMs of one well-known GPU with this target, and a CTA's shared memory.
std::pair<unsigned, unsigned> getSmsAndSharedBytes(llvm::StringRef target);

/// One decoded entry of a PTX module. Launches do not change it.
class Kernel {
public:
  /// `entry` may be empty if the module has only one.
  static llvm::Expected<Kernel> load(llvm::StringRef ptx,
                                     llvm::StringRef entry = "");

  llvm::ArrayRef<Parameter> getParameters() const;

  /// The cluster that `options` gives, or else the default.
  Dim3 getClusterShape(const LaunchOptions &options) const;

  /// About how many clusters of the launch the GPU would hold at once.
  unsigned countResidentClusters(const LaunchOptions &options) const;

  /// Says why a driver would refuse the launch's sizes, if it would.
  llvm::Error checkGeometry(const LaunchOptions &options) const;

  /// Runs the grid to its end, or to the first thing that it does wrong.
  llvm::Error launch(const LaunchOptions &options) const;
  /// Only checks a launch that `needsHistory`: it prints nothing, reports no
  /// profile and leaves memory as it was.
  llvm::Error rehearse(const LaunchOptions &options) const;

private:
  explicit Kernel(std::shared_ptr<const Program> program)
      : program(std::move(program)) {}

  std::shared_ptr<const Program> program;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_SIMULATOR_H
