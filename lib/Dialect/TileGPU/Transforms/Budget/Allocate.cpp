//===- Allocate.cpp - Divide the SM among its users -----------------------===//
//
// Every buffer keeps its place for the whole kernel, since roles run out of
// step and no point in one of them is known to be past another's last use.
// TransientRings.cpp has the exception.
//
//===----------------------------------------------------------------------===//

#include "Accumulators.h"
#include "Registers.h"
#include "Resources.h"
#include "Support/Rings.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/FormatVariadic.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_ALLOCATEPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Whether `ptxas` can make room by keeping accumulators in local memory. The
/// one in use must fit, and past twice the registers it compiles for very long.
/// As a fallback, that is better than a refusal.
static bool canSpill(RoleOp role, const Memory &registers, uint64_t available) {
  if (hasFallback(role, Fallback::Spills))
    return registers.getSize() <= 4 * available;
  return registers.getSize() <= 2 * available &&
         llvm::all_of(registers.reservations, [&](const Reservation &each) {
           return each.size + leastWorkingRegisters <= available;
         });
}

static Memory listRegisters(RoleOp compute) {
  Memory registers;
  for (RankedTensorType type : getLiveAccumulators(compute))
    registers.reservations.push_back(
        {llvm::formatv("accumulator ({0}x{1})",
                       tile::formatShape(type.getShape()),
                       type.getElementType()),
         uint64_t(getAccumulatorRegisters(type, compute.getWarps()))});
  registers.reservations.push_back(
      {"addresses and operands, at least", leastWorkingRegisters});
  return registers;
}

static void place(const Memory &memory) {
  uint32_t offset = 0;
  for (const Reservation &reservation : memory.reservations) {
    reservation.place(offset);
    offset += reservation.size;
  }
}

namespace {
/// The text of an error about resources.
struct Report {
  void add(StringRef resource, const Memory &memory, uint64_t limit,
           StringRef unit, bool mayExceed = false) {
    if (memory.getSize() > limit && !mayExceed)
      exceeded.insert(resource);
    table += memory.tabulate(resource, limit, unit);
  }

  SetVector<StringRef> exceeded;
  std::string table;
};

struct AllocatePass : tilegpu::impl::AllocatePassBase<AllocatePass> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = getTarget(kernel);
    RolesOp roles = getRoles(kernel);
    if (!target || !roles)
      return signalPassFailure();

    RegisterShares shares(roles, roles.getResidents(), *target);
    shares.apply(roles);
    unsigned available = shares.compute;
    uint64_t mostRegisters = 0;
    Report report;
    for (RoleOp role : findComputeRoles(roles)) {
      Memory registers = listRegisters(role);
      mostRegisters = std::max(mostRegisters, registers.getSize());
      report.add(
          "registers", registers, available,
          llvm::formatv("for each thread of {0} warps", role.getWarps()).str(),
          canSpill(role, registers, available));
    }
    MemoryNeeds needs(kernel);
    report.add("shared memory", needs.shared, target->sharedBytes, "bytes");
    report.add("tensor memory", needs.tensor, target->tensorMemoryColumns,
               "columns");
    if (!report.exceeded.empty()) {
      emitError(kernel.getLoc()) << "out of resources on " << target->name
                                 << ": the kernel needs too much of its "
                                 << llvm::join(report.exceeded, " and ")
                                 << "; use smaller tiles" << report.table;
      return signalPassFailure();
    }

    if (mostRegisters > available)
      emitRemark(kernel.getLoc())
          << "accumulators spill to local memory, which is slow: each thread "
          << "needs " << mostRegisters << " registers and has " << available;

    place(needs.shared);
    place(needs.tensor);
    roles.setSharedBytes(needs.shared.getSize());
    if (uint64_t columns = needs.tensor.getSize())
      roles.setTensorColumns(
          std::max<uint64_t>(32, llvm::PowerOf2Ceil(columns)));
  }
};
} // namespace
