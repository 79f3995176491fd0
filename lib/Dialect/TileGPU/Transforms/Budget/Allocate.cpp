//===- Allocate.cpp - Divide the SM among its users -----------------------===//
//
// Every buffer keeps its place for the whole kernel, since roles run out of
// step and no point in one of them is known to be past another's last use.
//
//===----------------------------------------------------------------------===//

#include "Accumulators.h"
#include "Resources.h"
#include "Support/Rings.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Layout/NamedLayouts.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/FormatVariadic.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_ALLOCATEPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Beside accumulators, addresses and operands need at least the first of these
/// many registers, and seldom more than the second.
static constexpr int64_t leastWorkingRegisters = 24;
static constexpr int64_t ampleWorkingRegisters = 72;
/// A role of less than a warpgroup only issues instructions.
static constexpr unsigned leastIssuerRegisters = 24;
static constexpr unsigned leastHelperRegisters = 40;
static constexpr unsigned ampleHelperRegisters = 112;

static int64_t getWorkingRegisters(RoleOp compute) {
  int64_t working = ampleWorkingRegisters;
  // One wgmma reads its left factor while the next one's is computed. Without
  // room for both, `ptxas` waits after every instruction.
  compute.walk([&](WgmmaOp wgmma) {
    if (const LinearLayout *layout = getLayout(wgmma.getLhs().getType())) {
      int64_t words = layout->getSize(Dim::Register) *
                      tile::getElementBitWidth(wgmma.getLhs().getType()) / 32;
      working = std::max(working, 2 * words + leastWorkingRegisters);
    }
  });
  // `ptxas` hoists an address for each element out of a loop over pieces.
  compute.walk([&](LoadTensorOp load) {
    if (load->getParentOp()->hasAttr(independentAttrName))
      working = std::max(
          working,
          ampleWorkingRegisters +
              2 * getAccumulatorRegisters(load.getType(), compute.getWarps()));
  });
  return working;
}

/// Takes registers from the other roles for the one with the accumulators, if
/// an even share would be tight. Returns that role's registers per thread.
static unsigned divideRegisters(RolesOp roles, RoleOp compute, int64_t needed,
                                const Target &target) {
  unsigned even = target.getRegistersPerThread(roles.getNumWarps() * warpSize);
  unsigned computeGroups = compute.getWarps() / warpgroupWarps;
  if (computeGroups == 0)
    return even;
  unsigned allGroups = llvm::divideCeil(roles.getNumWarps(), warpgroupWarps);
  unsigned helperGroups = 0;
  for (RoleOp role : roles.getOps<RoleOp>())
    helperGroups += role == compute ? 0 : role.getWarps() / warpgroupWarps;
  unsigned issuerGroups = allGroups - computeGroups - helperGroups;
  unsigned pool = even * allGroups;
  unsigned leastIssuer =
      helperGroups ? leastIssuerRegisters : leastHelperRegisters;

  unsigned share = std::min((pool - leastIssuer * issuerGroups -
                             leastHelperRegisters * helperGroups) /
                                computeGroups,
                            target.registersPerThread);
  int64_t ample = needed + getWorkingRegisters(compute);
  int64_t spare = int64_t{pool} - leastHelperRegisters * issuerGroups -
                  ampleHelperRegisters * helperGroups;
  if (helperGroups)
    share = std::min<int64_t>(share, std::max(ample, spare / computeGroups));
  share = llvm::alignDown(share, 8);
  if (share <= even || ample <= even)
    return even;

  pool -= share * computeGroups;
  auto shareOut = [](unsigned registers, unsigned groups, unsigned most) {
    return llvm::alignDown(std::min(most, registers / std::max(groups, 1u)), 8);
  };
  unsigned helper = shareOut(pool - leastIssuer * issuerGroups, helperGroups,
                             std::min(even, ampleHelperRegisters));
  unsigned issuer = shareOut(pool - helper * helperGroups, issuerGroups, even);
  for (RoleOp role : roles.getOps<RoleOp>())
    role.setRegisters(role == compute                    ? share
                      : role.getWarps() < warpgroupWarps ? issuer
                                                         : helper);
  return share;
}

/// Whether `ptxas` can make room by keeping accumulators in local memory. The
/// one in use must fit, and past twice the registers it compiles for very long.
static bool canSpill(const Memory &registers, uint64_t available) {
  return registers.getSize() <= 2 * available &&
         llvm::all_of(registers.reservations, [&](const Reservation &each) {
           return each.size + leastWorkingRegisters <= available;
         });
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
      exceeded.push_back(resource);
    table += memory.tabulate(resource, limit, unit);
  }

  SmallVector<StringRef> exceeded;
  std::string table;
};

struct AllocatePass : tilegpu::impl::AllocatePassBase<AllocatePass> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = getTarget(kernel);
    RolesOp roles = getRoles(kernel);
    if (!target || !roles)
      return signalPassFailure();

    RoleOp compute = *roles.getOps<RoleOp>().begin();
    SmallVector<RankedTensorType> accumulators = getLiveAccumulators(compute);
    int64_t needed = getAccumulatorRegisters(accumulators, compute.getWarps());
    unsigned available = divideRegisters(roles, compute, needed, *target);
    Memory registers;
    for (RankedTensorType type : accumulators)
      registers.reservations.push_back(
          {"accumulator (" + tile::formatShape(type.getShape()) + "xf32)",
           uint64_t(getAccumulatorRegisters(type, compute.getWarps()))});
    registers.reservations.push_back(
        {"addresses and operands, at least", leastWorkingRegisters});

    MemoryNeeds needs(roles);
    Report report;
    report.add(
        "registers", registers, available,
        llvm::formatv("for each thread of {0} warps", compute.getWarps()).str(),
        canSpill(registers, available));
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

    if (registers.getSize() > available)
      emitRemark(kernel.getLoc())
          << "accumulators spill to local memory, which is slow: each thread "
          << "needs " << registers.getSize() << " registers and has "
          << available;

    place(needs.shared);
    place(needs.tensor);
    roles.setSharedBytes(needs.shared.getSize());
    if (uint64_t columns = needs.tensor.getSize())
      roles.setTensorColumns(
          std::max<uint64_t>(32, llvm::PowerOf2Ceil(columns)));
  }
};
} // namespace
