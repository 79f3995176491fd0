//===- Operation.h - What an instruction of PTX costs an SM -----*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_CLOCK_OPERATION_H
#define QUARTILE_SIMULATOR_CLOCK_OPERATION_H

#include "Machine/Program.h"
#include "quartile/Simulator/Clock.h"

namespace quartile::sim {

/// Each quarter of an SM has its own of the units up to `Tensor`.
enum class Unit : uint8_t {
  Issue,
  Logic,
  Multiply,
  Special,
  Tensor,
  /// Shared memory and L1, as threads use them.
  LoadStore,
  Tma,
  /// The SM's connection to L2.
  Port,
  L2,
  Dram,
};
constexpr unsigned quarterCount = 4;
constexpr unsigned unitCount = 10;

/// The cycles for which something occupies each unit up to `LoadStore`.
struct Usage : std::array<float, 6> {
  using array::operator[];
  float &operator[](Unit unit) { return data()[static_cast<unsigned>(unit)]; }
  float operator[](Unit unit) const {
    return data()[static_cast<unsigned>(unit)];
  }
};

/// The bytes that a thread moves between its registers and its stack.
struct Spilled {
  float stored = 0;
  float loaded = 0;
};

/// The queues of asynchronous operations that a warp can wait for.
enum class Queue : uint8_t { Copies, BulkStores, Wgmma, TensorMemory };
constexpr unsigned queueCount = 4;

/// What a replay has to do about an instruction.
enum class Effect : uint8_t {
  /// Nothing: its result is ready after a fixed latency.
  None,
  /// Its result is ready when memory has answered.
  Load,
  Store,
  /// It adds to its queue.
  Enqueue,
  Commit,
  Retire,
  /// A bulk copy that ends at an mbarrier, or a store that does.
  Send,
  /// It goes into the pipe of tcgen05.
  Pipe,
  Arrive,
  /// It arrives after the warp's writes are visible.
  Release,
  ArriveAfterCopies,
  ArriveAfterPipe,
  /// The warp stops until a barrier opens.
  Block,
  /// It asks an mbarrier. The warp stops at the branch that needs the answer.
  Poll,
  Fence,
  /// It waits for the warp's writes too.
  GlobalFence,
  Branch,
};

/// The kinds of instruction that ptxas merges or drops.
enum class Shape : uint8_t {
  Other,
  Copy,
  Pack,
  Unpack,
  /// From a float to 16 bits.
  Round,
  Sign,
  FloatMultiply,
  FloatAdd,
  FloatOther,
  FastDivide,
  /// Also a shift to the left by a constant.
  IntegerMultiply,
  IntegerAdd,
  Logic,
  Compare,
  Parameter,
};

struct Operation {
  bool isFree() const { return effect == Effect::None && !usage[Unit::Issue]; }
  void makeFree() {
    usage = {};
    latency = 0;
  }
  /// Whether its result arrives at a time that only a replay can tell.
  bool isLate() const {
    return effect == Effect::Load ||
           (effect == Effect::Enqueue && queue == Queue::TensorMemory);
  }

  Usage usage = {};
  Spilled spilled;
  /// Until its result can be used. With an effect, the warp's own delay.
  float latency = 0;
  /// For which `tcgen05.ld` or `tcgen05.st` holds its quarter's port.
  float transferCycles = 0;
  Effect effect = Effect::None;
  Queue queue = Queue::Copies;
  Shape shape = Shape::Other;
  /// How many operands it combines, for the shapes that merge.
  uint8_t inputs = 2;
  /// A branch on the answer of an mbarrier.
  bool needsAnswer = false;
  /// A wgmma that the warp waits for at once.
  bool isSerialized = false;
};

/// The cost of an instruction alone, as the machine instructions that it
/// usually becomes.
Operation classify(const Instruction &instruction, const Gpu &gpu);

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_CLOCK_OPERATION_H
