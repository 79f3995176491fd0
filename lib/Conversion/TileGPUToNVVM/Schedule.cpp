//===- Schedule.cpp - Set up rings and enter roles ------------------------===//
//
// A kernel starts by initialising its barriers and allocating tensor memory,
// behind one barrier of the whole CTA. Then each warp branches to its role.
//
//===----------------------------------------------------------------------===//

#include "Schedule.h"

#include "Buffers.h"

#include "quartile/Layout/NamedLayouts.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;
using namespace quartile::tilegpu;

/// How often a role arrives on a barrier when `agent` is done with a slot.
static unsigned getArrivals(Agent agent, RoleOp role, const Target &target) {
  if (agent == Agent::Copy)
    return role.getWarps() * warpSize;
  bool isEveryWarp = agent == Agent::Threads ||
                     (agent == Agent::Mma && target.mma == MmaFamily::Wgmma);
  return isEveryWarp ? role.getWarps() : 1;
}

static Value createVariable(Emitter &e, int32_t initial) {
  Value variable = LLVM::AllocaOp::create(e, e.getType<LLVM::LLVMPointerType>(),
                                          e.getI32Type(), e.i32(1));
  LLVM::StoreOp::create(e, e.i32(initial), variable);
  return variable;
}

static Value elect(Emitter &e) {
  return NVVM::ElectSyncOp::create(e, e.getI1Type(), Value());
}

/// Whether the slots and barriers of `ring` lie in what `roles` reserves.
static bool fits(const RingInfo &ring, RolesOp roles, const Target &target) {
  uint32_t bytes =
      std::min(roles.getSharedBytes().value_or(0), target.sharedBytes);
  auto endsBy = [&](uint32_t offset, uint64_t pitch, uint32_t limit) {
    return offset + pitch * ring.depth <= limit;
  };
  for (auto [type, offset] : llvm::zip(ring.type.getBuffers(), ring.offsets))
    if (!endsBy(offset, type.getPitch(),
                type.isShared() ? bytes : roles.getTensorColumns().value_or(0)))
      return false;
  return endsBy(ring.barriers, slotBarrierBytes, bytes);
}

/// A role that asks for more registers than the others give up waits for ever.
static LogicalResult checkRegisters(RolesOp roles, const Target &target) {
  unsigned even = target.getRegistersPerThread(roles.getNumThreads());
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
  if (!ring.getDepth() || !ring.getOffsets() || !ring.getBarriers())
    return ring.emitOpError("has not been sized and allocated");
  RingInfo &info = rings.emplace_back(
      RingInfo{ring.getType(), ring.getDepth().value_or(0),
               SmallVector<int32_t>(ring.getOffsetsAttr().asArrayRef()),
               ring.getBarriers().value_or(0)});
  if (!fits(info, roles, target))
    return ring.emitOpError("does not fit in the kernel's memory");
  DenseMap<std::tuple<Operation *, Agent, unsigned>, Cursor> parties;
  unsigned producers = 0;
  for (Operation *user : ring->getUsers()) {
    RoleOp role = getRole(user);
    if (!role ||
        !isa<RingAcquireOp, RingCommitOp, RingWaitOp, RingReleaseOp>(user))
      return user->emitOpError(
          "uses a ring, but is not a ring op within a role");
    ringNumbers[user] = rings.size() - 1;
    if (auto release = dyn_cast<RingReleaseOp>(user);
        release && !release.getSlot().getDefiningOp<RingWaitOp>())
      carriedReleases.insert(release);
    auto acquire = dyn_cast<RingAcquireOp>(user);
    auto wait = dyn_cast<RingWaitOp>(user);
    if (!acquire && !wait)
      continue;
    if (llvm::all_of(user->getResult(0).getUsers(), llvm::IsaPred<TmaLoadOp>))
      return user->emitOpError("never hands its slot on");
    Agent agent = acquire ? acquire.getAgent() : wait.getAgent();
    Cursor &cursor = parties[{role, agent, acquire != nullptr}];
    if (!cursor.index) {
      // A wait for parity 1 passes on a new barrier, so slots start empty.
      cursor = {createVariable(e, 0), createVariable(e, acquire ? 1 : 0)};
      (acquire ? info.commits : info.releases) +=
          getArrivals(agent, role, target);
      producers += acquire != nullptr;
      if (acquire)
        info.producer = agent;
    }
    cursors[user] = cursor;
  }
  if (producers != 1)
    return ring.emitOpError() << "needs one producer, but has " << producers;
  return success();
}

static bool onlyIssues(RoleOp role) {
  bool issues = false, hasTiles = false;
  role.walk([&](Operation *op) {
    issues |= isa<TmaLoadOp, MmaOp>(op);
    hasTiles |= llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>);
  });
  return role.getWarps() == 1 && issues && !hasTiles;
}

/// Keeps threads from leaving while their copies are under way.
static void drainCopies(RoleOp role) {
  if (!role.walk([](CopyAsyncOp) { return WalkResult::interrupt(); })
           .wasInterrupted())
    return;
  auto builder =
      ImplicitLocOpBuilder::atBlockEnd(role.getLoc(), role.getBody());
  NVVM::CpAsyncCommitGroupOp::create(builder);
  NVVM::CpAsyncWaitGroupOp::create(builder, 0);
}

std::unique_ptr<Schedule> Schedule::create(RolesOp roles,
                                           const Target &target) {
  if (failed(checkRegisters(roles, target)))
    return nullptr;
  std::unique_ptr<Schedule> schedule(new Schedule(roles, target));
  Block *entry = roles->getBlock();
  OpBuilder builder = OpBuilder::atBlockBegin(entry);
  Emitter e(builder, roles, target);
  WalkResult walk = entry->walk([&](Operation *op) -> WalkResult {
    if (auto ring = dyn_cast<RingOp>(op))
      return schedule->gatherRing(e, ring);
    if (isa<RingCommitOp, RingReleaseOp>(op) &&
        !schedule->ringNumbers.contains(op))
      return op->emitOpError("must name a 'tilegpu.ring' directly");
    auto inTensorMemory = [](Type type) {
      return isa<BufferType>(type) && !cast<BufferType>(type).isShared();
    };
    if (llvm::any_of(op->getResultTypes(), inTensorMemory) &&
        !(roles.getTensorColumns() && roles.getMailbox() &&
          target.tensorMemoryColumns))
      return op->emitOpError("needs tensor memory, but the kernel has none");
    if (auto role = dyn_cast<RoleOp>(op); role && onlyIssues(role))
      schedule->issuers.insert(role);
    return success();
  });
  if (walk.wasInterrupted())
    return nullptr;
  for (RoleOp role : roles.getOps<RoleOp>())
    drainCopies(role);
  schedule->setUp(e);
  return schedule;
}

Value Schedule::getWarpId(Emitter &e) const {
  return e.sub(ctaWarpId, e.role ? e.role.getFirstWarp() : 0);
}

void Schedule::inIssuingWarp(Emitter &e, function_ref<void()> body) const {
  e.when(e.role && e.role.getWarps() == 1 ? Value() : e.eq(getWarpId(e), 0),
         body);
}

void Schedule::inIssuingThread(Emitter &e, function_ref<void()> body) const {
  inIssuingWarp(
      e, [&] { e.when(issuers.contains(e.role) ? Value() : elect(e), body); });
}

static void syncAroundTensorMemory(Emitter &e) {
  NVVM::Tcgen05FenceOp::create(e, NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC);
  e.barrier();
  NVVM::Tcgen05FenceOp::create(e, NVVM::Tcgen05FenceKind::AFTER_THREAD_SYNC);
}

void Schedule::setUp(Emitter &e) {
  bool isPlain = rings.empty() && llvm::hasSingleElement(*roles.getBody());
  ctaWarpId = isPlain ? e.getWarpId()
                      : e.shuffle(NVVM::ShflKind::idx, e.getWarpId(), 0);
  std::optional<uint32_t> columns =
      target.tensorMemoryColumns ? roles.getTensorColumns() : std::nullopt;
  if (rings.empty() && !columns)
    return;

  // The last warp, so that the first can allocate meanwhile.
  e.when(e.eq(e.getThreadId(), (roles.getNumWarps() - 1) * warpSize), [&] {
    for (const RingInfo &ring : rings) {
      for (unsigned slot = 0; slot < ring.depth; ++slot) {
        unsigned offset = ring.barriers + slot * slotBarrierBytes;
        for (auto [at, count] : {std::pair(offset, ring.commits),
                                 {offset + barrierBytes, ring.releases}})
          NVVM::MBarrierInitOp::create(
              e, e.toSharedPointer(e.getSharedAddress(at)),
              e.i32(std::max(count, 1u)), Value());
      }
    }
    NVVM::FenceMbarrierInitOp::create(e);
  });
  if (!columns)
    return e.barrier();

  Value mailbox =
      e.toSharedPointer(e.getSharedAddress(roles.getMailbox().value_or(0)));
  inIssuingWarp(e, [&] {
    NVVM::Tcgen05AllocOp::create(e, mailbox, e.i32(*columns));
    NVVM::Tcgen05RelinquishAllocPermitOp::create(e);
  });
  syncAroundTensorMemory(e);
  tensorMemoryBase = LLVM::LoadOp::create(e, e.getI32Type(), mailbox);
}

void Schedule::tearDown(Emitter &e) {
  if (!tensorMemoryBase)
    return;
  syncAroundTensorMemory(e);
  inIssuingWarp(e, [&] {
    Value base = toTensorPointer(e, tensorMemoryBase);
    NVVM::Tcgen05DeallocOp::create(e, base,
                                   e.i32(roles.getTensorColumns().value_or(0)));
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
      bool grows = *count > target.getRegistersPerThread(roles.getNumThreads());
      NVVM::SetMaxRegisterOp::create(
          e, *count,
          grows ? NVVM::SetMaxRegisterAction::increase
                : NVVM::SetMaxRegisterAction::decrease);
    }
    return enterRoles(e, group, endWarp, /*hasRegisters=*/true);
  }
  e.when(getEnd(first) < endWarp ? isBelow(getEnd(first)) : Value(), [&] {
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
  // Left to guess, `ptxas` spills for the sake of CTAs that would not fit.
  if (!rings.empty())
    kernel->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                    e.getI32IntegerAttr(1));
  // Roles trade the registers that the CTA starts with, so that must be fixed.
  if (llvm::any_of(all,
                   [](RoleOp role) { return role.getRegisters().has_value(); }))
    kernel->setAttr(NVVM::NVVMDialect::getMaxnregAttrName(),
                    e.getI32IntegerAttr(target.getRegistersPerThread(threads)));

  enterRoles(e, all, threads / warpSize, /*hasRegisters=*/false);
  tearDown(e);
  roles.erase();
}
