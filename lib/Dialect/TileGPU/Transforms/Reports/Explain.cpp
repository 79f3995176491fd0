//===- Explain.cpp - A schedule in words ----------------------------------===//

#include "Budget/Resources.h"
#include "Support/Rings.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Layout/NamedLayouts.h"
#include "quartile/Target/Descriptors.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>
#include <set>

namespace quartile::tilegpu {
#define GEN_PASS_DEF_EXPLAINPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

using llvm::formatv;

static void explainLaunch(func::FuncOp kernel, RolesOp roles, raw_ostream &os) {
  ClusterAttr cluster = getCluster(kernel);
  os << "launch\n  " << roles.getNumThreads() << " threads a CTA\n";
  if (roles.getResidents() > 1)
    os << "  " << roles.getResidents() << " CTAs share an SM\n";
  if (cluster.getParts() > 2)
    os << "  " << cluster.getParts() << " CTAs share each tile"
       << (cluster.getPair() ? ", in pairs\n" : "\n");
  else if (cluster.getParts() > 1)
    os << (cluster.getPair() ? "  a CTA pair shares each tile and its MMAs\n"
                             : "  two CTAs share each tile\n");
  if (cluster.getSplits() > 1)
    os << "  K is split " << cluster.getSplits() << " ways in a cluster\n";
  if (isPersistent(kernel))
    os << "  persistent: each CTA runs one program after another\n";
  if (contains<TakeClusterOp>(kernel))
    os << "  launch control: it takes over programs that have not started\n";
  if (contains<RelaySumOp>(kernel))
    os << "  stream-K: CTAs share the K loops of a last, partial wave\n";
  if (tile::getSwitch(kernel, tile::kDependentLaunchAttr) == true)
    os << "  dependent launch: it sets up while the kernel before it ends\n";
}

static void explainRoles(RolesOp roles, const Target &target, raw_ostream &os) {
  os << "warp roles\n";
  unsigned even = roles.getLaunchRegisters(target);
  for (RoleOp role : roles.getOps<RoleOp>())
    os << formatv("  {0,-10} {1,2} warp{2} up to {3} registers a thread{4}\n",
                  role.getName(), role.getWarps(),
                  role.getWarps() == 1 ? ", " : "s,",
                  role.getRegisters().value_or(even),
                  role.getInTurns() ? "; its warpgroups take turns" : "");
}

/// The roles and agents that run the ops of type `Op` on `ring`.
template <typename Op>
static std::string listParties(RingOp ring) {
  std::set<std::string> parties;
  for (Operation *user : ring->getUsers())
    if (auto op = dyn_cast<Op>(user); op && getRole(op))
      parties.insert(formatv("{0} ({1})", getRole(op).getName(),
                             stringifyEnum(op.getAgent())));
  return llvm::join(parties, ", ");
}

static std::string listLabels(Value ring) {
  auto declaration = ring.getDefiningOp<RingOp>();
  llvm::SmallSetVector<StringRef, 4> labels;
  labels.insert_range(declaration.getLabels().getAsValueRange<StringAttr>());
  return "[" + llvm::join(labels, "; ") + "]";
}

static void explainRings(func::FuncOp kernel, raw_ostream &os) {
  if (!kernel.getOps<RingOp>().empty())
    os << "rings\n";
  for (RingOp ring : kernel.getOps<RingOp>()) {
    bool isShared = ring.getType().getBuffers().front().isShared();
    os << formatv(
        "  {0}, depth {1} in {2} memory: {3} -> {4}", listLabels(ring),
        ring.getDepth().value_or(1), isShared ? "shared" : "tensor",
        listParties<RingAcquireOp>(ring), listParties<RingWaitOp>(ring));
    if (ring.getInPlace())
      os << "; updated in place";
    if (ring.getOverlap())
      os << "; the slots overlap by " << ring.getOverlap() << " columns";
    os << (ring.getAcrossCluster() ? " of every CTA\n" : "\n");
  }
}

static std::string describe(MmaOp mma, int64_t &count) {
  BufferType lhs = mma.getLhs().getType();
  int64_t columns = mma.getAcc().getType().getShape()[1];
  int64_t width = std::min(columns, maxMmaColumns);
  SmallVector<MmaOp::Step> steps = mma.getSteps();
  count = lhs.getShape()[0] / tensorMemoryLanes * (columns / width) *
          std::ssize(steps);
  std::string depth = std::to_string(steps.front().depth);
  if (steps.back().depth != steps.front().depth)
    depth += formatv(" or {0}", steps.back().depth);
  return formatv("tcgen05.mma {0}x{1}x{2} of {3}{4}{5}",
                 tensorMemoryLanes << mma.getPair(),
                 mma.getColumns().value_or(width), depth, lhs.getElementType(),
                 mma.getLhsScales() ? " with block scales" : "",
                 mma.getReuses() ? ", from the collector" : "");
}

/// What `op` does, if that is worth a line, and how many times.
static std::string describe(Operation *op, int64_t &count) {
  auto getTile = [](Value value) -> std::string {
    return formatv("{0}x{1}",
                   tile::formatShape(tile::getShape(value.getType())),
                   getElementTypeOrSelf(value));
  };
  return TypeSwitch<Operation *, std::string>(op)
      .Case([](RingAcquireOp acquire) {
        return "wait for a free slot of " + listLabels(acquire.getRing());
      })
      .Case([](RingWaitOp wait) {
        return "wait for a full slot of " + listLabels(wait.getRing());
      })
      .Case([](TmaLoadOp load) {
        return formatv("TMA load of {0} bytes{1}",
                       load.getReceivedBytes() / load.countReceivers(),
                       load.getMulticast() ? ", multicast" : "");
      })
      .Case([](TmaStoreOp store) {
        return "TMA store of " +
               tile::formatShape(store.getBuffer().getType().getShape());
      })
      .Case([&](CopyScalesOp copy) {
        count = llvm::product_of(copy.getDst().getType().getShape()) /
                (scaleAtomRows * scaleAtomColumns);
        return "tcgen05.cp of an atom of scales";
      })
      .Case([&](MmaOp mma) { return describe(mma, count); })
      .Case([](WgmmaOp wgmma) {
        BufferType rhs = wgmma.getRhs().getType();
        return formatv("wgmma over {0}x{1} of {2}",
                       tile::formatShape(wgmma.getType().getShape()),
                       rhs.getShape()[0], rhs.getElementType());
      })
      .Case([](MmaSyncOp mma) {
        RankedTensorType lhs = mma.getLhs().getType();
        return formatv("mma.sync over {0}x{1}x{2} of {3}{4}", lhs.getDimSize(0),
                       mma.getType().getDimSize(1), lhs.getDimSize(1),
                       lhs.getElementType(),
                       mma.getLhsScales() ? " with block scales" : "");
      })
      .Case([&](CopyAsyncOp copy) {
        return "cp.async of " +
               tile::formatShape(copy.getBuffer().getType().getShape());
      })
      .Case([&](tile::LoadOp load) { return "load " + getTile(load); })
      .Case([](PrefetchOp prefetch) {
        return "prefetch " +
               tile::formatShape(prefetch.getPtr().getType().getShape());
      })
      .Case([&](tile::ApplyScaleOp decode) {
        return "decode to " + getTile(decode);
      })
      .Case([&](BlockDotOp dot) {
        return "multiply " + getTile(dot.getLhs()) + " in registers";
      })
      .Case([&](StoreSharedOp store) {
        return "stage " + getTile(store.getValue());
      })
      .Case<RescaleOp, RescaleTensorOp>(
          [](auto) { return "rescale the sums, if a factor is not 1"; })
      .Case([&](StoreTensorOp store) {
        return "write " + getTile(store.getValue()) + " to tensor memory";
      })
      .Case([&](ConvertLayoutOp convert) {
        return "change the layout of " + getTile(convert);
      })
      .Case([](tile::BarrierOp) { return "barrier of the role"; })
      .Default(std::string());
}

static std::string describeStage(Operation *op) {
  StageOp stage = getStage(op);
  if (!stage)
    return "";
  return formatv(", {0} trip{1} ahead", stage.getAhead(),
                 stage.getAhead() == 1 ? "" : "s");
}

/// The innermost loops that move or multiply factors.
static SmallVector<scf::ForOp> findMainLoops(RoleOp role) {
  SetVector<scf::ForOp> loops;
  role.walk([&](Operation *op) {
    auto acquire = dyn_cast<RingAcquireOp>(op);
    auto ring = acquire ? acquire.getRing().getDefiningOp<RingOp>() : nullptr;
    bool fillsFactors = ring && acquire.getAgent() != Agent::Mma &&
                        !ring.getAcrossCluster() && !ring.isReadByTma();
    if (auto loop = op->getParentOfType<scf::ForOp>();
        loop && (fillsFactors || isa<ProductOpInterface, BlockDotOp>(op)))
      loops.insert(loop);
  });
  return loops.takeVector();
}

static void explainSteps(RolesOp roles, raw_ostream &os) {
  StringRef heading = "each step of the main loop\n";
  for (RoleOp role : roles.getOps<RoleOp>()) {
    for (scf::ForOp loop : findMainLoops(role)) {
      llvm::MapVector<std::string, int64_t, std::map<std::string, unsigned>>
          steps;
      loop.walk([&](Operation *op) {
        int64_t count = 1;
        if (std::string step = describe(op, count); !step.empty())
          steps[step + describeStage(op)] += count;
      });
      os << std::exchange(heading, "") << "  " << role.getName() << "\n";
      for (auto &[step, count] : steps)
        os << formatv("    {0,2} x {1}\n", count, step);
    }
  }
}

LogicalResult tilegpu::explain(ModuleOp module, raw_ostream &os) {
  const Target *target = getTarget(module);
  func::FuncOp kernel = target ? getKernel(module) : nullptr;
  RolesOp roles = kernel ? getRoles(kernel) : nullptr;
  if (!roles)
    return failure();
  explainLaunch(kernel, roles, os);
  explainRoles(roles, *target, os);
  explainRings(kernel, os);
  MemoryNeeds needs(kernel);
  os << "memory"
     << needs.shared.tabulate("shared memory", target->sharedBytes, "bytes");
  if (target->tensorMemoryColumns)
    os << needs.tensor.tabulate("tensor memory", target->tensorMemoryColumns,
                                "columns");
  os << "\n";
  explainSteps(roles, os);
  return success();
}

namespace {
struct ExplainPass : tilegpu::impl::ExplainPassBase<ExplainPass> {
  void runOnOperation() override {
    if (failed(explain(getOperation(), llvm::outs())))
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
