//===- SplitRoles.cpp - One program for each role -------------------------===//
//
// Each role gets a copy of the whole kernel, from which all that its own ops
// do not need is removed. A ring's wait is needed where its buffers are, and a
// release goes with its wait, so a ring may end up with several consumers.
//
// Ensures: the kernel is its declarations, one `tilegpu.roles` and a return.
//
//===----------------------------------------------------------------------===//

#include "Factors.h"
#include "Preconditions.h"
#include "Rings.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/ControlFlow.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_SPLITROLESPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static bool belongsTo(Operation *op, StringRef role) {
  if (auto assigned = op->getAttrOfType<StringAttr>(roleAttrName))
    return assigned == role;
  return role == computeRoleName && !op->hasTrait<OpTrait::IsTerminator>() &&
         !isa<RegionBranchOpInterface, RingWaitOp, RingReleaseOp>(op) &&
         !wouldOpBeTriviallyDead(op);
}

namespace {
/// The ops and values that a role needs.
class Needs {
public:
  explicit Needs(RoleOp role) : role(role) {
    role.getBody()->walk([&](Operation *op) {
      if (belongsTo(op, role.getName()))
        add(op);
    });
    while (!worklist.empty()) {
      Value value = worklist.pop_back_val();
      add(value.getDefiningOp() ? value.getDefiningOp()
                                : value.getParentBlock()->getParentOp());
      for (OpOperand *incoming : getIncomingOperands(value))
        add(incoming->get());
    }
  }

  bool contains(Operation *op) const { return ops.contains(op); }
  bool contains(Value value) const { return values.contains(value); }

private:
  void add(Value value) {
    if (values.insert(value).second)
      worklist.push_back(value);
  }

  void add(Operation *op) {
    if (!role->isProperAncestor(op) || !ops.insert(op).second)
      return;
    add(op->getParentOp());
    if (isa<RegionBranchOpInterface>(op)) {
      for (OpOperand *control : getControlOperands(op))
        add(control->get());
      return;
    }
    for (Value operand : op->getOperands())
      add(operand);
    for (Region &region : op->getRegions())
      for (Operation &nested : region.getOps())
        add(&nested);
    if (auto wait = dyn_cast<RingWaitOp>(op))
      for (Operation *release : wait.getSlot().getUsers())
        add(release);
  }

  RoleOp role;
  DenseSet<Operation *> ops;
  DenseSet<Value> values;
  SmallVector<Value> worklist;
};
} // namespace

/// Erases what the role does not need. Loops and branches are left passing on
/// poison in place of such values.
static void prune(RoleOp role) {
  Needs needs(role);
  SmallVector<Operation *> ops;
  role.getBody()->walk<WalkOrder::PreOrder>(
      [&](Operation *op) { ops.push_back(op); });
  for (Operation *op : llvm::reverse(ops)) {
    op->removeAttr(roleAttrName);
    if (!op->hasTrait<OpTrait::IsTerminator>() && !needs.contains(op)) {
      op->erase();
      continue;
    }
    OpBuilder atStart(role.getRegion());
    for (OpOperand &operand : op->getOpOperands())
      if (!needs.contains(operand.get()))
        operand.set(ub::PoisonOp::create(atStart, op->getLoc(),
                                         operand.get().getType()));
  }
}

namespace {
struct SplitRolesPass : tilegpu::impl::SplitRolesPassBase<SplitRolesPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    SplitRolesPassBase::getDependentDialects(registry);
    registry.insert<ub::UBDialect>();
  }

  FailureOr<SmallVector<std::pair<StringRef, unsigned>>> getRoleSizes() {
    auto warps = getOperation()->getAttrOfType<DictionaryAttr>(warpsAttrName);
    auto isCount = [](NamedAttribute role) {
      return isa<IntegerAttr>(role.getValue());
    };
    if (!warps || !warps.contains(computeRoleName) ||
        !llvm::all_of(warps, isCount))
      return getOperation().emitError() << "the kernel needs '" << warpsAttrName
                                        << "' with the warps of each role";
    WalkResult result = getOperation().walk([&](Operation *op) -> WalkResult {
      auto role = op->getAttrOfType<StringAttr>(roleAttrName);
      if (role && !warps.contains(role))
        return op->emitError() << "role " << role << " has no warps";
      return WalkResult::advance();
    });
    if (result.wasInterrupted())
      return failure();

    // Large roles go first, which keeps their warpgroups aligned.
    SmallVector<std::pair<StringRef, unsigned>> sizes;
    for (NamedAttribute role : warps)
      sizes.emplace_back(
          role.getName(),
          cast<IntegerAttr>(role.getValue()).getValue().getLimitedValue());
    llvm::sort(sizes, [](auto lhs, auto rhs) {
      return std::tie(rhs.second, lhs.first) < std::tie(lhs.second, rhs.first);
    });
    return sizes;
  }

  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (failed(checkSequential(kernel)))
      return signalPassFailure();
    if (kernel.getNumResults() != 0) {
      kernel.emitError("a kernel cannot return values from its roles");
      return signalPassFailure();
    }
    auto sizes = getRoleSizes();
    if (failed(sizes))
      return signalPassFailure();
    kernel->removeAttr(warpsAttrName);

    Block &entry = kernel.front();
    SmallVector<Operation *> program = getProgram(entry);

    OpBuilder builder(entry.getTerminator());
    auto roles =
        RolesOp::create(builder, kernel.getLoc(), TypeRange(), ValueRange());
    Block *body = builder.createBlock(&roles.getRegion());
    for (auto [name, warps] : *sizes) {
      builder.setInsertionPointToEnd(body);
      auto role = RoleOp::create(builder, kernel.getLoc(), name, warps,
                                 /*registers=*/nullptr, /*scratch=*/nullptr);
      builder.createBlock(&role.getRegion());
      IRMapping copies;
      for (Operation *op : program)
        builder.clone(*op, copies);
      prune(role);
    }
    for (Operation *op : llvm::reverse(program))
      op->erase();

    RewritePatternSet patterns(&getContext());
    scf::ForOp::getCanonicalizationPatterns(patterns, &getContext());
    scf::IfOp::getCanonicalizationPatterns(patterns, &getContext());
    scf::WhileOp::getCanonicalizationPatterns(patterns, &getContext());
    (void)applyPatternsGreedily(kernel, std::move(patterns));
  }
};
} // namespace
