//===- Schedule.h - Basic blocks as ptxas would order them ------*- C++ -*-===//
//
// As in machine code, a fixed latency becomes a stall that is known ahead, and
// any other result is awaited on a scoreboard. So a block is a short list of
// steps, and a replay need not look at single instructions.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_CLOCK_SCHEDULE_H
#define QUARTILE_SIMULATOR_CLOCK_SCHEDULE_H

#include "Clock/DataFlow.h"
#include "Clock/Operation.h"

namespace quartile::sim {

/// An entry of a warp's scoreboard.
using Token = uint32_t;

/// Some instructions, of which only the last may have an effect.
struct Step {
  /// What must be ready before it starts.
  llvm::SmallVector<Token, 2> needs;
  Usage usage = {};
  Spilled spilled;
  /// How long it takes a warp that has the SM to itself.
  float cycles = 0;
  /// The last instruction.
  unsigned pc = 0;
  /// The entry of that instruction's result, if it is late.
  Token result = 0;
  /// Among all the program's steps.
  unsigned number = 0;
};

struct Block {
  std::vector<Step> steps;
  /// At its end, each first entry is ready when the second is. That is how a
  /// late result reaches another block.
  std::vector<std::pair<Token, Token>> handovers;
  /// For a small loop of loads: how many trips ptxas makes one, so that their
  /// loads are in flight together.
  unsigned unrolling = 1;
};

class Schedule {
public:
  Schedule(const DataFlow &flow, std::vector<Operation> operations);

  /// The block that starts at `pc`. Blocks are scheduled when first asked for.
  const Block &getBlock(unsigned pc);
  unsigned getTokenCount() const { return tokenCount; }

  const DataFlow &flow;
  const std::vector<Operation> operations;

private:
  class BlockScheduler;

  std::vector<std::unique_ptr<Block>> blocks;
  /// The entry of each register that may hold a late result, by slot.
  std::vector<std::optional<Token>> slotTokens;
  /// That of each instruction with a late result.
  std::vector<Token> resultTokens;
  unsigned tokenCount = 0;
  unsigned stepCount = 0;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_CLOCK_SCHEDULE_H
