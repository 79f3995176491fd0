//===- Schedule.cpp - Gather the rings and enter the roles ----------------===//

#include "Schedule.h"

#include "Kernel/Cluster.h"
#include "Occupancy.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Layout/NamedLayouts.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;
using namespace quartile::tilegpu;

static Value createVariable(Emitter &e, int32_t initial) {
  Value variable = LLVM::AllocaOp::create(e, e.getType<LLVM::LLVMPointerType>(),
                                          e.getI32Type(), e.i32(1));
  LLVM::StoreOp::create(e, e.i32(initial), variable);
  return variable;
}

static Value elect(Emitter &e) {
  return NVVM::ElectSyncOp::create(e, e.getI1Type(), Value());
}

/// A role that asks for more registers than the others give up waits for ever.
static LogicalResult checkRegisters(RolesOp roles, const Target &target) {
  unsigned even = roles.getLaunchRegisters(target);
  for (RoleOp role : roles.getOps<RoleOp>())
    if (role.getRegisters() && !target.hasRoles)
      return role.emitOpError() << "cannot trade registers on " << target.name;

  int64_t excess = 0;
  for (RoleOp role : roles.getOps<RoleOp>())
    if (role.getFirstWarp() % warpgroupWarps == 0)
      excess += (int64_t{role.getRegisters().value_or(even)} - even) *
                static_cast<int64_t>(
                    llvm::divideCeil(role.getWarps(), warpgroupWarps));
  if (excess > 0)
    return roles.emitOpError() << "takes more registers than the " << even
                               << " that each thread starts with, on average";
  return success();
}

LogicalResult Schedule::gatherRing(Emitter &e, RingOp ring) {
  FailureOr<RingInfo> info = RingInfo::get(ring, roles, target);
  if (failed(info))
    return failure();
  rings.push_back(std::move(*info));
  DenseMap<std::tuple<Operation *, Agent, unsigned>, Cursor> known;
  parties.emplace_back();
  for (Operation *user : ring->getUsers()) {
    ringNumbers[user] = rings.size() - 1;
    if (auto release = dyn_cast<RingReleaseOp>(user);
        release && !release.getSlot().getDefiningOp<RingWaitOp>() &&
        contains<NoSlotOp>(roles->getParentOp()))
      carriedReleases.insert(release);
    if (auto commit = dyn_cast<RingCommitOp>(user)) {
      for (Operation *filler : commit.getSlot().getUsers()) {
        if (auto load = dyn_cast<TmaLoadOp>(filler)) {
          ringNumbers[load] = rings.size() - 1;
          expectedBytes[commit] += load.getReceivedBytes();
        } else if (isa<TakeClusterOp>(filler)) {
          expectedBytes[commit] += TakeClusterOp::answerBytes;
        }
      }
    }
    auto acquire = dyn_cast<RingAcquireOp>(user);
    auto wait = dyn_cast<RingWaitOp>(user);
    if (!acquire && !wait)
      continue;
    Agent agent = acquire ? acquire.getAgent() : wait.getAgent();
    Cursor &cursor = known[{getRole(user), agent, acquire != nullptr}];
    // A wait for parity 1 passes on a new barrier, so slots start empty.
    if (!cursor.index)
      cursor = parties.back().emplace_back(
          Cursor{createVariable(e, 0), createVariable(e, acquire ? 1 : 0)});
    cursors[user] = cursor;
  }
  return success();
}

/// Whether every lane of a warp must run `op`.
static bool needsAllLanes(Operation *op) {
  auto isByLanes = [](auto open) {
    return (open.getAgent() == Agent::Threads ||
            open.getAgent() == Agent::Copy) &&
           llvm::none_of(open->getUsers(), llvm::IsaPred<TakenClusterOp>);
  };
  return TypeSwitch<Operation *, bool>(op)
      .Case<RingAcquireOp, RingWaitOp>(isByLanes)
      .Case([](tile::BarrierOp) { return true; })
      .Default(llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>));
}

static bool onlyIssues(RoleOp role) {
  bool issues = false, needsLanes = false;
  role.walk([&](Operation *op) {
    issues |= isa<TmaLoadOp, TmaStoreOp, IssuedOpInterface>(op);
    needsLanes |= needsAllLanes(op);
  });
  return role.getWarps() == 1 && issues && !needsLanes;
}

/// Keeps threads from leaving while their copies are under way.
static void drainCopies(RoleOp role) {
  if (!contains<CopyAsyncOp>(role))
    return;
  auto builder =
      ImplicitLocOpBuilder::atBlockEnd(role.getLoc(), role.getBody());
  NVVM::CpAsyncCommitGroupOp::create(builder);
  NVVM::CpAsyncWaitGroupOp::create(builder, 0);
}

/// Keeps the CTA from leaving while a release is on its way to it. The cluster
/// barrier at the end waits for no tensor core, and need then order nothing.
void Schedule::drainReleases(RoleOp role) {
  llvm::MapVector<Value, RingAcquireOp> producers;
  role.walk([&](RingAcquireOp acquire) {
    if (getRing(acquire).hasLateReleases)
      producers.try_emplace(acquire.getRing(), acquire);
  });
  for (RingAcquireOp acquire : llvm::make_second_range(producers)) {
    OpBuilder builder = OpBuilder::atBlockEnd(role.getBody());
    Emitter e(builder, acquire, target);
    awaitLastRelease(e, acquire, *this);
  }
}

/// Keeps the kernel from ending before what TMA stores for it is written.
void Schedule::drainStores(RoleOp role) {
  role.walk([&](TmaStoreOp store) {
    OpBuilder builder = OpBuilder::atBlockEnd(role.getBody());
    Emitter e(builder, store, target);
    inIssuingThread(e, Agent::Tma,
                    [&] { awaitStores(e, /*onlyReads=*/false); });
    return WalkResult::interrupt();
  });
}

std::unique_ptr<Schedule> Schedule::create(RolesOp roles,
                                           const Target &target) {
  if (failed(checkRegisters(roles, target)))
    return nullptr;
  std::unique_ptr<Schedule> schedule(new Schedule(roles, target));
  Block *entry = roles->getBlock();
  OpBuilder builder = OpBuilder::atBlockBegin(entry);
  Emitter e(builder, roles, target);
  if (e.cluster.getSize() > target.ctasPerCluster) {
    roles.emitError() << target.name << " has no clusters";
    return nullptr;
  }
  if (e.cluster.getPair() && !target.mma.hasPairs) {
    roles.emitError() << target.name << " has no pairs of CTAs";
    return nullptr;
  }
  WalkResult walk = entry->walk([&](Operation *op) -> WalkResult {
    if (auto ring = dyn_cast<RingOp>(op))
      return schedule->gatherRing(e, ring);
    if (isa<TmaLoadOp, TmaStoreOp, TmaPrefetchOp>(op) && !target.hasTma)
      return op->emitOpError()
             << "needs TMA, which " << target.name << " lacks";
    if (isa<TakeClusterOp, TakenClusterOp>(op) && !target.hasLaunchControl)
      return op->emitOpError()
             << "needs launch control, which " << target.name << " lacks";
    if (isa<RingCommitOp, RingReleaseOp, RingResetOp, RingPositionOp,
            TmaLoadOp>(op) &&
        !schedule->ringNumbers.contains(op))
      return op->emitOpError("must name a 'tilegpu.ring' directly");
    if (llvm::any_of(op->getResultTypes(), isInTensorMemory) &&
        !(roles.getTensorColumns() && roles.getMailbox() &&
          target.tensorMemoryColumns))
      return op->emitOpError("needs tensor memory, but the kernel has none");
    if (auto role = dyn_cast<RoleOp>(op); role && onlyIssues(role)) {
      schedule->issuers.insert(role);
      // Both CTAs of a pair must release each answer of launch control.
      if (!contains<TmaLoadOp, TmaStoreOp, TakenClusterOp>(role))
        schedule->multipliers.insert(role);
    }
    return success();
  });
  if (walk.wasInterrupted())
    return nullptr;
  schedule->residentCtas = countResidentCtas(roles, target);
  schedule->setUp(e);
  for (RoleOp role : roles.getOps<RoleOp>()) {
    if (role.getInTurns() && failed(schedule->writeTurns(role)))
      return nullptr;
    drainCopies(role);
    schedule->drainReleases(role);
    schedule->drainStores(role);
  }
  return schedule;
}

SmallVector<Cursor> Schedule::getCursors(RingResetOp op) const {
  return parties[ringNumbers.at(op)];
}

Value Schedule::getWarpId(Emitter &e) const {
  return e.sub(ctaWarpId, e.role ? e.role.getFirstWarp() : 0);
}

/// Whether this CTA drives its tensor core. Null if all do.
static Value isLeader(Emitter &e) {
  return e.cluster.getPair() ? e.eq(getCtaId(e, ClusterAxis::Half), 0)
                             : Value();
}

void Schedule::inIssuingWarp(Emitter &e, Agent agent,
                             function_ref<void()> body) const {
  Value isFirst =
      e.role && e.role.getWarps() == 1 ? Value() : e.eq(getWarpId(e), 0);
  bool isLeaders = agent == Agent::Mma && !multipliers.contains(e.role);
  e.when(e.both(isFirst, isLeaders ? isLeader(e) : Value()), body);
}

void Schedule::inIssuingThread(Emitter &e, Agent agent,
                               function_ref<void()> body) const {
  inIssuingWarp(e, agent, [&] {
    e.when(issuers.contains(e.role) ? Value() : elect(e), body);
  });
}

/// Sends the warps below `endWarp` to their roles among `group`. All warps of a
/// warpgroup must trade registers at one instruction, so that comes before the
/// branch that parts them.
void Schedule::enterRoles(Emitter &e, ArrayRef<RoleOp> group, unsigned endWarp,
                          bool hasRegisters) {
  RoleOp first = group.front();
  auto getEnd = [](RoleOp role) {
    return role.getFirstWarp() + role.getWarps();
  };
  auto isBelow = [&](unsigned warp) {
    return e.compare(LLVM::ICmpPredicate::ult, ctaWarpId, warp);
  };
  size_t split = 1;
  while (!hasRegisters && split < group.size() &&
         getEnd(group[split - 1]) % warpgroupWarps)
    ++split;

  if (split < group.size()) {
    unsigned middle = getEnd(group[split - 1]);
    auto branch =
        scf::IfOp::create(e, isBelow(middle), /*withElseRegion=*/true);
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPointToStart(branch.thenBlock());
    enterRoles(e, group.take_front(split), middle, hasRegisters);
    e.setInsertionPointToStart(branch.elseBlock());
    return enterRoles(e, group.drop_front(split), endWarp, hasRegisters);
  }
  if (!hasRegisters) {
    if (std::optional<uint32_t> count = first.getRegisters()) {
      bool grows = *count > roles.getLaunchRegisters(target);
      NVVM::SetMaxRegisterOp::create(
          e, *count,
          grows ? NVVM::SetMaxRegisterAction::increase
                : NVVM::SetMaxRegisterAction::decrease);
    }
    return enterRoles(e, group, endWarp, /*hasRegisters=*/true);
  }
  Value isMember = getEnd(first) < endWarp ? isBelow(getEnd(first)) : Value();
  if (multipliers.contains(first))
    isMember = e.both(isMember, isLeader(e));
  e.when(isMember, [&] {
    e.when(issuers.contains(first) ? elect(e) : Value(), [&] {
      e.getInsertionBlock()->getOperations().splice(
          e.getInsertionPoint(), first.getBody()->getOperations());
    });
  });
}

void Schedule::lowerRoles() {
  OpBuilder builder(roles);
  Emitter e(builder, roles, target);
  auto kernel = roles->getParentOfType<LLVM::LLVMFuncOp>();
  unsigned threads = roles.getNumThreads();
  SmallVector<RoleOp> all(roles.getOps<RoleOp>());
  kernel->setAttr(NVVM::NVVMDialect::getReqntidAttrName(),
                  e.getDenseI32ArrayAttr(threads));
  if (residentCtas)
    kernel->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                    e.getI32IntegerAttr(static_cast<int32_t>(residentCtas)));
  // Roles trade the registers that the CTA starts with, so that must be fixed.
  if (roles.getResidents() > 1 || llvm::any_of(all, [](RoleOp role) {
        return role.getRegisters().has_value();
      }))
    kernel->setAttr(NVVM::NVVMDialect::getMaxnregAttrName(),
                    e.getI32IntegerAttr(roles.getLaunchRegisters(target)));

  prefetchTensorMaps();
  enterRoles(e, all, threads / warpSize, /*hasRegisters=*/false);
  tearDown(e);
  roles.erase();
}
