//===- Schedule.cpp - Basic blocks as ptxas would order them --------------===//
//
// A list scheduler with a short window. Instructions with effects keep their
// order, which is that of their events. The others move as their operands
// allow, but not across a wait.
//
//===----------------------------------------------------------------------===//

#include "Clock/Schedule.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

namespace quartile::sim {
namespace {

/// Looking further ahead would take more registers than ptxas spends.
constexpr unsigned window = 48;
/// Warps take turns at their units after at most this many instructions.
constexpr float maxStepInstructions = 16;
/// What the scheduler expects of a load. It only decides the order.
constexpr float expectedLoadLatency = 40;

/// ptxas 13 unrolls a loop of up to about this size, this many times.
constexpr size_t maxUnrolledNodes = 64;
constexpr unsigned unrolledTrips = 4;

/// A machine instruction.
struct Node {
  unsigned pc = 0;
  /// The nodes whose results it uses, and the late results of other blocks.
  llvm::SmallVector<unsigned, 3> producers;
  llvm::SmallVector<Token, 1> inherited;
  /// The node with an effect that comes before it, if it has one too.
  std::optional<unsigned> follows;
  /// The longest chain of latencies from here to the end of the block.
  float height = 0;
  /// When it issues, if loads take as long as expected, and if they take no
  /// time. The steps hold the second, and a replay adds the true waits.
  std::optional<float> expectedTime;
  float time = 0;
};

/// What a register's value waits for.
struct Origin {
  llvm::SmallVector<unsigned, 2> nodes;
  llvm::SmallVector<Token, 1> tokens;
};

template <typename T>
void unite(llvm::SmallVectorImpl<T> &into, llvm::ArrayRef<T> more) {
  for (T each : more)
    if (!llvm::is_contained(into, each))
      into.push_back(each);
}

} // namespace

class Schedule::BlockScheduler {
public:
  BlockScheduler(Schedule &schedule, unsigned leader)
      : schedule(schedule), leader(leader) {}

  Block run();

private:
  const Operation &getOperation(const Node &node) const {
    return schedule.operations[node.pc];
  }
  float getLatency(const Node &node, float ifLate) const;
  Origin findOrigin(Reg reg) const;
  void buildGraph();
  void measureHeights();
  std::optional<float> findExpectedStart(const Node &node) const;
  void scheduleRange(unsigned begin, unsigned end);
  void emit(Node &node);
  void addHandovers();
  bool isUnrolled() const;

  Schedule &schedule;
  unsigned leader;
  std::vector<Node> nodes;
  llvm::DenseMap<unsigned, Origin> origins;

  Block block;
  llvm::DenseSet<Token> awaited;
  bool isStepOpen = false;
  float now = 0;
  float expectedNow = 0;
  Usage expectedFreeAt = {};
};

float Schedule::BlockScheduler::getLatency(const Node &node,
                                           float ifLate) const {
  const Operation &operation = getOperation(node);
  if (operation.isLate())
    return ifLate;
  return operation.effect == Effect::None ? operation.latency : 0;
}

Origin Schedule::BlockScheduler::findOrigin(Reg reg) const {
  if (auto known = origins.find(reg.slot); known != origins.end())
    return known->second;
  if (std::optional<Token> token = schedule.slotTokens[reg.slot])
    return {.tokens = {*token}};
  return {};
}

void Schedule::BlockScheduler::buildGraph() {
  llvm::ArrayRef<Instruction> code = schedule.flow.program.instructions;
  std::optional<unsigned> lastEffect;
  for (unsigned pc : llvm::seq(leader, leader + code[leader].blockLength)) {
    Origin origin;
    for (Reg reg : code[pc].reads) {
      Origin source = findOrigin(reg);
      unite<unsigned>(origin.nodes, source.nodes);
      unite<Token>(origin.tokens, source.tokens);
    }
    const Operation &operation = schedule.operations[pc];
    if (!operation.isFree()) {
      unsigned index = nodes.size();
      Node &node = nodes.emplace_back(pc);
      node.producers.assign(origin.nodes);
      node.inherited = origin.tokens;
      if (operation.effect != Effect::None)
        node.follows = std::exchange(lastEffect, index);
      origin = {.nodes = {index}};
    }
    for (Reg reg : code[pc].writes)
      origins[reg.slot] = origin;
  }
}

void Schedule::BlockScheduler::measureHeights() {
  for (Node &node : llvm::reverse(nodes)) {
    node.height += getLatency(node, expectedLoadLatency);
    for (unsigned producer : node.producers)
      nodes[producer].height = std::max(nodes[producer].height, node.height);
    if (node.follows)
      nodes[*node.follows].height = std::max(
          nodes[*node.follows].height,
          node.height - getLatency(nodes[*node.follows], expectedLoadLatency));
  }
}

/// Nothing if the node must wait for one that has no place yet.
std::optional<float>
Schedule::BlockScheduler::findExpectedStart(const Node &node) const {
  if (node.follows && !nodes[*node.follows].expectedTime)
    return std::nullopt;
  float start = expectedNow;
  for (unsigned index : node.producers) {
    const Node &producer = nodes[index];
    if (!producer.expectedTime)
      return std::nullopt;
    start = std::max(start, *producer.expectedTime +
                                getLatency(producer, expectedLoadLatency));
  }
  for (auto [cycles, freeAt] :
       llvm::zip(getOperation(node).usage, expectedFreeAt))
    if (cycles > 0)
      start = std::max(start, freeAt);
  return start;
}

void Schedule::BlockScheduler::scheduleRange(unsigned begin, unsigned end) {
  llvm::SmallVector<Node *, window> candidates;
  while (begin < end || !candidates.empty()) {
    while (begin < end && candidates.size() < window)
      candidates.push_back(&nodes[begin++]);

    // The first candidate has all that it needs, so one is always found.
    Node **best = nullptr;
    float bestStart = 0;
    for (Node *&node : candidates) {
      std::optional<float> start = findExpectedStart(*node);
      if (start && (!best || std::pair(*start, -node->height) <
                                 std::pair(bestStart, -(*best)->height))) {
        best = &node;
        bestStart = *start;
      }
    }
    Node &node = **best;
    candidates.erase(best);
    node.expectedTime = bestStart;
    const Usage &usage = getOperation(node).usage;
    for (auto [cycles, freeAt] : llvm::zip(usage, expectedFreeAt))
      if (cycles > 0)
        freeAt = bestStart + cycles;
    expectedNow = bestStart + usage[Unit::Issue];
    emit(node);
  }
}

void Schedule::BlockScheduler::emit(Node &node) {
  llvm::SmallVector<Token, 2> needs;
  auto need = [&](Token token) {
    if (awaited.insert(token).second)
      needs.push_back(token);
  };
  llvm::for_each(node.inherited, need);
  node.time = now;
  for (unsigned index : node.producers) {
    const Node &producer = nodes[index];
    if (getOperation(producer).isLate())
      need(schedule.resultTokens[producer.pc]);
    node.time = std::max(node.time, producer.time + getLatency(producer, 0));
  }

  if (!isStepOpen || !needs.empty())
    block.steps.push_back({.needs = needs, .number = schedule.stepCount++});
  Step &step = block.steps.back();
  const Operation &operation = getOperation(node);
  for (auto [sum, cycles] : llvm::zip(step.usage, operation.usage))
    sum += cycles;
  step.spilled.stored += operation.spilled.stored;
  step.spilled.loaded += operation.spilled.loaded;
  float end = node.time + operation.usage[Unit::Issue];
  step.cycles += end - std::exchange(now, end);
  step.pc = node.pc;
  step.result = schedule.resultTokens[node.pc];
  isStepOpen = operation.effect == Effect::None &&
               step.usage[Unit::Issue] < maxStepInstructions;
}

void Schedule::BlockScheduler::addHandovers() {
  for (const auto &[slot, origin] : origins) {
    std::optional<Token> token = schedule.slotTokens[slot];
    if (!token)
      continue;
    std::optional<Token> source;
    if (!origin.tokens.empty())
      source = origin.tokens.back();
    for (unsigned index : origin.nodes)
      if (getOperation(nodes[index]).isLate())
        source = schedule.resultTokens[nodes[index].pc];
    if (source && source != token)
      block.handovers.emplace_back(*token, *source);
  }
}

/// The loop is one block, and only reads global memory, at addresses that no
/// load gives.
bool Schedule::BlockScheduler::isUnrolled() const {
  const Program &program = schedule.flow.program;
  if (nodes.empty() || nodes.size() > maxUnrolledNodes)
    return false;
  auto code = llvm::ArrayRef(program.instructions)
                  .slice(leader, program.instructions[leader].blockLength);
  if (code.back().targets.size() != 1 ||
      program.labels[code.back().targets.front()] != leader ||
      llvm::any_of(code, std::mem_fn(&Instruction::forbidsUnrolling)))
    return false;

  std::vector<bool> needsLoad;
  for (const Node &node : nodes) {
    bool waits = !node.inherited.empty() ||
                 llvm::any_of(node.producers, [&](unsigned index) {
                   return bool(needsLoad[index]);
                 });
    Effect effect = getOperation(node).effect;
    bool isLoad = program.instructions[node.pc].opcode.starts_with("ld.global");
    if (effect != Effect::None &&
        (waits || (!isLoad && effect != Effect::Branch)))
      return false;
    needsLoad.push_back(waits || isLoad);
  }
  return true;
}

Block Schedule::BlockScheduler::run() {
  buildGraph();
  measureHeights();
  unsigned begin = 0;
  for (auto [index, node] : llvm::enumerate(nodes)) {
    Effect effect = getOperation(node).effect;
    if (effect == Effect::Retire || effect == Effect::Block ||
        effect == Effect::Branch) {
      scheduleRange(begin, index);
      scheduleRange(index, index + 1);
      begin = index + 1;
    }
  }
  scheduleRange(begin, nodes.size());
  addHandovers();
  if (isUnrolled())
    block.unrolling = unrolledTrips;
  return std::move(block);
}

Schedule::Schedule(const DataFlow &flow, std::vector<Operation> given)
    : flow(flow), operations(std::move(given)), blocks(operations.size()),
      slotTokens(flow.program.slotCount), resultTokens(operations.size()) {
  llvm::BitVector late(flow.program.slotCount);
  for (auto [pc, operation] : llvm::enumerate(operations)) {
    if (!operation.isLate())
      continue;
    resultTokens[pc] = tokenCount++;
    for (Reg reg : flow.program.instructions[pc].writes)
      late.set(reg.slot);
  }
  flow.spread(late, [&](unsigned pc) { return operations[pc].isFree(); });

  // Only a value that is read before its block has written it needs an entry.
  for (unsigned slot : late.set_bits()) {
    auto isInherited = [&](unsigned reader) {
      return llvm::none_of(flow.writers[slot], [&](unsigned writer) {
        return writer < reader && flow.leaders[writer] == flow.leaders[reader];
      });
    };
    if (llvm::any_of(flow.readers[slot], isInherited))
      slotTokens[slot] = tokenCount++;
  }
}

const Block &Schedule::getBlock(unsigned pc) {
  if (!blocks[pc])
    blocks[pc] = std::make_unique<Block>(BlockScheduler(*this, pc).run());
  return *blocks[pc];
}

} // namespace quartile::sim
