//===- Wgmma.cpp - The MMA of a warpgroup ---------------------------------===//
//
// Each warp computes its own 16 rows when it issues the instruction. The
// operation nevertheless counts as running until the warp has waited for it:
// until then its reads of shared memory race with any write, and its registers
// may only be copied, as compilers do when they leave SSA form.
//
//===----------------------------------------------------------------------===//

#include "Instructions/MatrixOperand.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace quartile::sim {
namespace {

using Use = WgmmaRegisters::Use;

std::vector<Use> &getUses(Warp &warp) {
  warp.wgmma.uses.resize(warp.cluster.grid.program.slotCount);
  return warp.wgmma.uses;
}

bool isRunning(Warp &warp, const Use &use) {
  return use.operation >
         warp.clock.get(warp.getQueue(Engine::Wgmma).agent).done;
}

void checkReadable(Warp &warp, Reg reg) {
  const Use &use = getUses(warp)[reg.slot];
  if (use.isAccumulator && isRunning(warp, use))
    failUnlessWaived(
        warp.cluster.checks, Check::RegisterRace,
        "race on a register: the accumulator of a wgmma is used before "
        "wgmma.commit_group and wait_group");
}

void noteWrite(Warp &warp, Reg reg) {
  checkReadable(warp, reg);
  Use &use = getUses(warp)[reg.slot];
  if (isRunning(warp, use))
    failUnlessWaived(
        warp.cluster.checks, Check::WgmmaOperands,
        "race on a register: the A operand of a wgmma is overwritten before "
        "wgmma.commit_group and wait_group");
  use = {.writtenAtFence = warp.wgmma.fences + 1};
}

/// Compilers move arithmetic past the fence, and ptxas then puts the fence
/// right. So only a group with no fence at all before it is an error.
void claim(Warp &warp, llvm::ArrayRef<Reg> regs, bool isAccumulator,
           uint32_t operation) {
  WgmmaRegisters &state = warp.wgmma;
  std::vector<Use> &uses = getUses(warp);
  bool isUnfenced = state.fences == state.fencesAtCommit;
  for (Reg reg : regs) {
    Use &use = uses[reg.slot];
    if (!isAccumulator)
      checkReadable(warp, reg);
    if (state.fences == 0 || (isUnfenced && use.writtenAtFence > state.fences))
      failUnlessWaived(
          warp.cluster.checks,
          state.fences ? Check::WgmmaOperands : Check::WgmmaFence,
          "wgmma.fence is missing: it must come before the first wgmma, and "
          "after any write to the registers of one");
    use = {operation, isAccumulator};
  }
}

struct Wgmma {
  explicit Wgmma(Decoder &decoder);
  void operator()(Warp &warp, LaneMask lanes) const;
  std::shared_ptr<const MatrixOperand> readB(Warp &warp,
                                             const Accessor &accessor) const;

  unsigned columns = 0;
  std::array<ElementFormat, 2> formats;
  std::vector<Reg> accumulator;
  /// Empty if A has a descriptor.
  std::vector<Reg> fragment;
  std::array<Reg, 2> descriptors;
  Predicate accumulates;
  bool saturates = false;
  std::array<bool, 2> negates = {};
  std::array<bool, 2> isMNMajor = {};
};

Wgmma::Wgmma(Decoder &decoder) {
  auto [n, k] = decoder.acceptPrefixed("m64n").value_or("").split('k');
  unsigned result = decoder.expectOneOf({"f16", "f32", "s32"});
  bool hasIntegers = result == 2;
  formats = {takeElementFormat(decoder), takeElementFormat(decoder)};
  unsigned depth = 0;
  if (n.getAsInteger(10, columns) || k.getAsInteger(10, depth) ||
      columns == 0 || columns % 8 || columns > 256 ||
      depth != getDepth(formats[0]) || depth != getDepth(formats[1]) ||
      (depth != 32 && formats[0] != formats[1]) ||
      isInteger(formats[0]) != hasIntegers ||
      isInteger(formats[1]) != hasIntegers ||
      (hasIntegers && columns > 32 && columns % 16))
    fail("wgmma has no such shape for these types");

  accumulator = decoder.results(b32Type, columns / (result ? 2 : 4));
  if (decoder.peek().kind == syntax::Operand::Kind::Vector)
    fragment = decoder.sources(b32Type, 4);
  else
    descriptors[0] = decoder.source(b64Type);
  descriptors[1] = decoder.source(b64Type);
  accumulates = decoder.predicate();
  if (hasIntegers) {
    saturates = decoder.accept("satfinite");
    return;
  }
  for (bool &negate : negates) {
    auto scale = static_cast<int64_t>(decoder.immediate());
    if (scale != 1 && scale != -1)
      fail("wgmma scales an operand by 1 or -1, not {0}", scale);
    negate = scale < 0;
  }
  if (depth == 16) {
    isMNMajor[0] = fragment.empty() && decoder.immediate();
    isMNMajor[1] = decoder.immediate();
  }
}

/// Every warp of every warpgroup reads the same B.
std::shared_ptr<const MatrixOperand>
Wgmma::readB(Warp &warp, const Accessor &accessor) const {
  uint64_t bits =
      warp.regs.getUniform(descriptors[1], allLanes, "a descriptor");
  uint64_t form = columns << 16 | static_cast<unsigned>(formats[1]) << 8 |
                  unsigned(isMNMajor[1]);
  return warp.cta.shared.readCached<MatrixOperand>(
      {bits, form}, accessor, [&](const Accessor &reader) {
        auto b = std::make_shared<MatrixOperand>(formats[1]);
        b->gatherShared(warp.cta.shared, MatrixDescriptor::decodeForWgmma(bits),
                        isMNMajor[1], 0, columns, reader);
        b->decode(/*negate=*/false);
        return b;
      });
}

void Wgmma::operator()(Warp &warp, LaneMask lanes) const {
  if ((warp.index | 3) >= warp.cta.warps.size() || lanes != allLanes)
    fail(Check::Convergence, "wgmma needs a whole warpgroup of 128 threads");
  Accessor accessor = warp.issue(Engine::Wgmma);
  claim(warp, fragment, /*isAccumulator=*/false, accessor.time);
  claim(warp, accumulator, /*isAccumulator=*/true, accessor.time);

  MatrixOperand a(formats[0]);
  a.saturates = saturates;
  if (fragment.empty())
    a.gatherShared(warp.cta.shared,
                   MatrixDescriptor::decodeForWgmma(warp.regs.getUniform(
                       descriptors[0], lanes, "a descriptor")),
                   isMNMajor[0], stripRows * (warp.index % 4), stripRows,
                   accessor);
  else
    a.gatherFragment(warp.regs, fragment, stripRows);
  a.decode(negates[0] != negates[1]);
  std::shared_ptr<const MatrixOperand> b = readB(warp, accessor);

  // Shared memory gives four rows in a cycle, and two columns are multiplied.
  constexpr unsigned rows = 4 * stripRows;
  unsigned sharedRows = columns + (fragment.empty() ? rows : 0);
  unsigned cycles = std::max(columns / 2, sharedRows / 4);
  warp.record(Event::Kind::TensorWork, cycles, sharedRows / 4);
  if (Meter *meter = warp.cta.meter.get(); meter && warp.index % 4 == 0) {
    meter->counters.mmaCycles += cycles;
    meter->countMma(rows, columns, getDepth(formats[0]), getDepth(formats[0]));
    meter->countShared(uint64_t(getRowBytes(formats[0])) * sharedRows,
                       /*isWrite=*/false);
  }

  bool adds = warp.regs.getUniform(accumulates.reg, lanes, "scale-d") !=
              accumulates.negated;
  multiplyFragments(warp.regs, a, *b,
                    adds ? llvm::ArrayRef(accumulator) : llvm::ArrayRef<Reg>(),
                    accumulator);
}

Action decodeWgmma(Decoder &decoder) {
  decoder.require(Feature::Wgmma);
  decoder.expectAligned();
  if (decoder.accept("mma_async"))
    return Wgmma(decoder);
  if (decoder.accept("fence"))
    return [](Warp &warp, LaneMask) { ++warp.wgmma.fences; };
  if (decoder.accept("commit_group"))
    return [](Warp &warp, LaneMask) {
      warp.getQueue(Engine::Wgmma).commit();
      warp.wgmma.fencesAtCommit = warp.wgmma.fences;
    };
  decoder.expect("wait_group");
  return [keep = decoder.immediate()](Warp &warp, LaneMask) {
    warp.record(Event::Kind::Retire, keep);
    OperationQueue &queue = warp.getQueue(Engine::Wgmma);
    warp.complete(queue, queue.retire(keep));
  };
}

bool isWgmma(const Instruction &instruction) {
  return instruction.opcode.starts_with("wgmma.mma_async");
}

bool isCopy(const Instruction &instruction) {
  return instruction.opcode.starts_with("mov") &&
         instruction.writes.size() == 1 && instruction.reads.size() <= 1 &&
         instruction.writes.front().bits == 32;
}

/// The slots that a wgmma uses, and those that they are copied to.
std::vector<bool> findWgmmaSlots(const Program &program) {
  std::vector<bool> isUsed(program.slotCount);
  std::multimap<uint32_t, uint32_t> copies;
  llvm::SmallVector<uint32_t> worklist;
  for (const Instruction &instruction : program.instructions) {
    if (isCopy(instruction) && !instruction.reads.empty())
      copies.emplace(instruction.reads[0].slot, instruction.writes[0].slot);
    if (isWgmma(instruction))
      for (Reg reg :
           llvm::concat<const Reg>(instruction.reads, instruction.writes))
        if (reg.bits == 32)
          worklist.push_back(reg.slot);
  }
  while (!worklist.empty()) {
    uint32_t slot = worklist.pop_back_val();
    if (isUsed[slot])
      continue;
    isUsed[slot] = true;
    for (auto [from, to] : llvm::make_range(copies.equal_range(slot)))
      worklist.push_back(to);
  }
  return isUsed;
}

} // namespace

void guardWgmmaRegisters(Program &program) {
  std::vector<bool> isUsed = findWgmmaSlots(program);
  auto select = [&](llvm::ArrayRef<Reg> regs) {
    return llvm::filter_to_vector(regs,
                                  [&](Reg reg) { return isUsed[reg.slot]; });
  };
  for (Instruction &instruction : program.instructions) {
    auto reads = select(instruction.reads);
    auto writes = select(instruction.writes);
    if (isWgmma(instruction) || (reads.empty() && writes.empty()))
      continue;
    instruction.action =
        [reads, writes, copies = isCopy(instruction),
         action = std::move(instruction.action)](Warp &warp, LaneMask lanes) {
          if (copies) {
            std::vector<Use> &uses = getUses(warp);
            Use source = reads.empty() ? Use() : uses[reads.front().slot];
            if (!source.isAccumulator &&
                warp.cluster.checks.has(Check::WgmmaOperands))
              noteWrite(warp, writes.front());
            else
              uses[writes.front().slot] = source.isAccumulator ? source : Use();
          } else {
            for (Reg reg : reads)
              checkReadable(warp, reg);
            for (Reg reg : writes)
              noteWrite(warp, reg);
          }
          action(warp, lanes);
        };
  }
}

void addWgmmaOpcodes(OpcodeTable &table) { table["wgmma"] = decodeWgmma; }

} // namespace quartile::sim
