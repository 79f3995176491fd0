//===- Timeline.h - What one SM does during a replay ------------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_CLOCK_TIMELINE_H
#define QUARTILE_SIMULATOR_CLOCK_TIMELINE_H

#include "Clock/Operation.h"
#include "Machine/Recording.h"

#include <set>

namespace quartile::sim {

/// What the warps of a CTA are for, as far as their events tell.
enum class Role : uint8_t { Load, Mma, Prepare, Epilogue, Compute, Idle };
constexpr unsigned roleCount = 6;

Role findRole(llvm::ArrayRef<Event> events,
              llvm::ArrayRef<Operation> operations, const Program &program);

enum class State : uint8_t {
  Running,
  GlobalLoad,
  SharedLoad,
  Copy,
  Store,
  TensorCore,
  TensorMemory,
  OtherWarps,
  Fence,
  Spills,
};

/// Why something is not ready yet.
struct Cause {
  State state = State::Running;
  /// The instruction that has to finish.
  uint32_t pc = 0;
};

/// The one warp that stands for a role of one CTA.
struct Track {
  unsigned place;
  Role role;
};

class Timeline {
public:
  explicit Timeline(const Program &program) : program(program) {}

  void noteBusy(Unit unit, double start, double cycles, double weight = 1);
  /// The warp spends `[start, end)` at `pc`. `ringOffset` is that of the
  /// mbarrier that it waits on, or 0.
  void noteWarp(Track track, unsigned pc, Cause cause, double start, double end,
                uint32_t ringOffset = 0);
  /// Notes that the instruction at `pc` waits on this mbarrier, if only
  /// briefly.
  void noteRing(unsigned pc, uint32_t offset) { ringsByPc[pc].insert(offset); }

  double getBusyCycles(Unit unit) const {
    return busyCycles[static_cast<unsigned>(unit)];
  }

  /// Moves the activities, the spans and the units into `prediction`.
  void finish(Prediction &prediction);

private:
  /// The role, the instruction, the state, its cause, and whether on a ring.
  using Key = std::tuple<Role, uint32_t, State, uint32_t, bool>;

  void coarsen();
  std::vector<std::set<uint32_t>> joinRings() const;

  const Program &program;
  std::map<Key, unsigned> numbers;
  std::vector<double> cycles;
  std::vector<Span> spans;
  /// The index of the last span of each track, and whether it is running.
  std::map<std::pair<unsigned, Role>, std::pair<size_t, bool>> lastSpans;
  std::map<unsigned, std::set<uint32_t>> ringsByPc;

  double binCycles = 16;
  std::array<std::vector<float>, unitCount> bins;
  std::array<double, unitCount> busyCycles = {};
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_CLOCK_TIMELINE_H
