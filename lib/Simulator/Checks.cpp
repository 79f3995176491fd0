//===- Checks.cpp - The rules that the simulator enforces -----------------===//

#include "quartile/Simulator/Checks.h"

#include <iterator>

namespace quartile::sim {

using enum CheckInfo::Level;

static constexpr CheckInfo allChecks[] = {
    {Check::Ptx, "ptx", Fatal},
    {Check::Unsupported, "unsupported", Fatal},
    {Check::OutOfBounds, "out-of-bounds", Fatal},
    {Check::Misaligned, "misaligned", Fatal},
    {Check::Operand, "operand", Fatal},
    {Check::Descriptor, "descriptor", Fatal},
    {Check::TensorMap, "tensor-map", Fatal},
    {Check::Convergence, "convergence", Fatal},
    {Check::BarrierState, "barrier-state", Fatal},
    {Check::TensorMemoryAllocation, "tensor-memory-allocation", Fatal},
    {Check::Trap, "trap", Fatal},
    {Check::Deadlock, "deadlock", Fatal},
    {Check::RunawayLoop, "runaway-loop", Fatal},
    {Check::SharedRace, "shared-race", Default},
    {Check::TensorMemoryRace, "tensor-memory-race", Default},
    {Check::RegisterRace, "register-race", Default},
    {Check::ProxyFence, "proxy-fence", Default},
    {Check::WgmmaFence, "wgmma-fence", Default},
    {Check::Poison, "poison", Default},
    {Check::UniformOperand, "uniform-operand", Default},
    {Check::ExpectTx, "expect-tx", Default},
    {Check::MBarrierOverwritten, "mbarrier-overwritten", Default},
    {Check::CtaStarted, "cta-started", Default},
    {Check::CtaExited, "cta-exited", Default},
    {Check::CopyAtExit, "copy-at-exit", Default},
    {Check::TensorMemoryLeak, "tensor-memory-leak", Default},
    {Check::TensorMemoryPermit, "tensor-memory-permit", Default},
    {Check::TensorMemoryUnallocated, "tensor-memory-unallocated", Default},
    {Check::TensorMemoryAlignment, "tensor-memory-alignment", Default},
    {Check::ScaleCopies, "scale-copies", Default},
    {Check::Collector, "collector", Default},
    {Check::GlobalRace, "global-race", Default},
    {Check::TensorMemoryLane, "tensor-memory-lane", Strict},
    {Check::TensorMemoryBase, "tensor-memory-base", Strict},
    {Check::TensorMemoryColumn, "tensor-memory-column", Strict},
    {Check::Tcgen05Fence, "tcgen05-fence", Strict},
    {Check::LoadBeforeDealloc, "load-before-dealloc", Strict},
    {Check::PairAllocation, "pair-allocation", Strict},
    {Check::EveryProxyFence, "every-proxy-fence", Strict},
    {Check::LaneOrder, "lane-order", Strict},
    {Check::RelaxedOrder, "relaxed-order", Strict},
    {Check::MissedPhase, "missed-phase", Strict},
    {Check::MBarrierReuse, "mbarrier-reuse", Strict},
    {Check::WgmmaOperands, "wgmma-operands", Strict},
    {Check::QuietExit, "quiet-exit", Strict},
    {Check::DependentLaunch, "dependent-launch", Strict},
    {Check::RepeatedStore, "repeated-store", Strict},
};

static_assert(std::size(allChecks) <= 64, "`Checks` has a bit for each");
static_assert(
    [] {
      unsigned index = 0;
      for (const CheckInfo &info : allChecks)
        if (static_cast<unsigned>(info.check) != index++)
          return false;
      return true;
    }(),
    "the table follows the enumeration");

llvm::ArrayRef<CheckInfo> getAllChecks() { return allChecks; }

Checks::Checks(bool strict) {
  for (const CheckInfo &info : allChecks)
    if (strict || info.level != Strict)
      bits |= getBit(info.check);
}

void Checks::waive(Check check) {
  if (allChecks[static_cast<unsigned>(check)].level != Fatal)
    bits &= ~getBit(check);
}

} // namespace quartile::sim
