//===- SetUp.cpp - How a kernel starts and ends ---------------------------===//
//
// All CTAs of the cluster meet once their barriers are initialised. From there
// the load warp runs ahead, while the others wait for tensor memory. A
// dependent launch does all this before it waits for the kernel in front of it.
//
// They meet again at the end, since no CTA may leave while others can still
// read its memory or arrive on its barriers.
//
//===----------------------------------------------------------------------===//

#include "Buffers.h"
#include "Kernel/Cluster.h"
#include "Schedule.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/Tile/IR/ExtraOps.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Aliasing.h"
#include "quartile/Layout/NamedLayouts.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;
using namespace quartile::tilegpu;

static void fenceTensorMemory(Emitter &e, function_ref<void()> synchronize) {
  NVVM::Tcgen05FenceOp::create(e, NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC);
  synchronize();
  NVVM::Tcgen05FenceOp::create(e, NVVM::Tcgen05FenceKind::AFTER_THREAD_SYNC);
}

/// A role of one warp that has no use for tensor memory, or null.
static RoleOp findLoader(RolesOp roles) {
  for (RoleOp role : roles.getOps<RoleOp>()) {
    WalkResult walk = role.walk([&](Operation *op) {
      return WalkResult(
          failure(llvm::any_of(op->getOperandTypes(), isInTensorMemory) ||
                  llvm::any_of(op->getResultTypes(), isInTensorMemory)));
    });
    if (role.getWarps() == 1 && role.getFirstWarp() != 0 &&
        !walk.wasInterrupted())
      return role;
  }
  return nullptr;
}

/// Has the warp of `loader` do its role's first integer arithmetic at the
/// builder's position, where it would otherwise idle.
static void computeEarly(Emitter &e, RoleOp loader, Value isLoader) {
  SetVector<Operation *> ops;
  // The kernel's own ops come behind the set-up, so those are repeated too.
  std::function<bool(Value)> add = [&](Value value) {
    Operation *op = value.getDefiningOp();
    if (!op || ops.contains(op))
      return true;
    if (!isMemoryEffectFree(op) || op->getNumRegions() != 0 ||
        op->getNumResults() != 1 || !value.getType().isInteger() ||
        !llvm::all_of(op->getOperands(), add))
      return false;
    return ops.insert(op);
  };
  SmallVector<Value> results;
  for (Operation &op : *loader.getBody())
    if (op.getNumResults() == 1 && op.getNumOperands() > 0 &&
        add(op.getResult(0)))
      results.push_back(op.getResult(0));
  if (results.empty())
    return;

  auto branch = scf::IfOp::create(
      e, isLoader,
      [&](OpBuilder &builder, Location loc) {
        IRMapping copies;
        for (Operation *op : ops)
          builder.clone(*op, copies);
        scf::YieldOp::create(builder, loc,
                             llvm::map_to_vector(results, [&](Value value) {
                               return copies.lookup(value);
                             }));
      },
      [&](OpBuilder &builder, Location loc) {
        scf::YieldOp::create(
            builder, loc,
            llvm::map_to_vector(results, [&](Value value) -> Value {
              return LLVM::ZeroOp::create(builder, loc, value.getType());
            }));
      });
  for (auto [late, early] : llvm::zip(results, branch.getResults()))
    late.replaceAllUsesWith(early);
}

/// A role waits as late as it can, so its first addresses are ready in time.
/// The first role always does, or the next kernel could overtake the last one.
static void waitForEarlierKernels(RoleOp role) {
  Block *body = role.getBody();
  auto first = llvm::find_if(
      *body, [](Operation &op) { return accessesGlobalMemory(&op); });
  if (first == body->end() && role.getFirstWarp() != 0)
    return;
  ImplicitLocOpBuilder builder(role.getLoc(), body, first);
  NVVM::GriddepcontrolOp::create(builder, NVVM::GridDepActionKind::wait);
}

/// The next kernel may rely on where such a program lets it start: once this
/// one has waited, it can read what the one before has written.
static bool ordersGridsItself(RolesOp roles) {
  return contains<tile::WaitForGridsOp, tile::LaunchDependentsOp>(roles);
}

void Schedule::prefetchTensorMaps() {
  // Maps that are picked at run time are left out, as most will not be used.
  Block *entry = roles->getBlock();
  auto maps = llvm::filter_to_vector(entry->getArguments(), [](Value map) {
    return isa<LLVM::LLVMPointerType>(map.getType()) &&
           llvm::any_of(
               map.getUsers(),
               llvm::IsaPred<NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp,
                             NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp>);
  });
  if (maps.empty())
    return;
  OpBuilder builder(roles);
  Emitter e(builder, roles, target);
  e.setInsertionPointAfterValue(ctaWarpId);
  e.when(e.eq(e.getThreadId(), 0), [&] {
    for (Value map : maps)
      NVVM::PrefetchOp::create(e, /*cacheLevel=*/nullptr,
                               /*evictPriority=*/nullptr, map,
                               /*predicate=*/nullptr, /*tensormap=*/true,
                               /*uniform=*/false, /*in_param_space=*/false);
  });
}

void Schedule::initializeBarriers(Emitter &e) {
  // The last warp, so that the first can prefetch meanwhile.
  e.when(e.eq(e.getThreadId(), (roles.getNumWarps() - 1) * warpSize), [&] {
    for (const RingInfo &ring : rings) {
      for (unsigned slot = 0; slot < ring.depth && !ring.isGrouped; ++slot) {
        unsigned offset = ring.barriers + slot * slotBarrierBytes;
        for (auto [at, count] : {std::pair(offset, ring.full.arrivals),
                                 {offset + barrierBytes, ring.empty.arrivals}})
          NVVM::MBarrierInitOp::create(
              e, e.toSharedPointer(e.getSharedAddress(at)),
              e.i32(std::max(count, 1u)), Value());
      }
    }
    if (target.hasClusters())
      NVVM::FenceMbarrierInitOp::create(e);
  });
}

Value Schedule::allocateTensorMemory(Emitter &e, RoleOp loader) {
  // A role of one warp never uses its own barrier, so the others can.
  unsigned others = roles.getNumThreads() - warpSize;
  Value mailbox =
      e.toSharedPointer(e.getSharedAddress(roles.getMailbox().value_or(0)));
  e.when(e.eq(ctaWarpId, 0), [&] {
    NVVM::Tcgen05AllocOp::create(e, mailbox,
                                 e.i32(roles.getTensorColumns().value_or(0)),
                                 getCtaGroup(e));
    NVVM::Tcgen05RelinquishAllocPermitOp::create(e, getCtaGroup(e));
  });
  fenceTensorMemory(e, [&] {
    loader ? e.barrier(loader.getBarrierId(), others) : e.barrier();
  });
  return LLVM::LoadOp::create(e, e.getI32Type(), mailbox);
}

void Schedule::setUp(Emitter &e) {
  bool isPlain = rings.empty() && llvm::hasSingleElement(*roles.getBody());
  ctaWarpId = isPlain ? e.getWarpId()
                      : e.shuffle(NVVM::ShflKind::idx, e.getWarpId(), 0);
  bool allocates = target.tensorMemoryColumns && roles.getTensorColumns();
  RoleOp loader = allocates ? findLoader(roles) : nullptr;
  bool hasBarriers = !llvm::all_of(rings, std::mem_fn(&RingInfo::isGrouped));
  if (hasBarriers)
    initializeBarriers(e);
  bool meetsCluster = e.cluster.getSize() > 1 && (allocates || !rings.empty());
  // The barriers' own fence has released all that other CTAs need to see.
  if (meetsCluster)
    NVVM::ClusterArriveRelaxedOp::create(e, UnitAttr());
  if (loader)
    computeEarly(e, loader, e.eq(ctaWarpId, loader.getFirstWarp()));
  if (meetsCluster) {
    NVVM::ClusterWaitOp::create(e, UnitAttr());
  } else if (hasBarriers && (loader || !allocates)) {
    e.barrier();
  }

  if (loader) {
    auto branch = scf::IfOp::create(
        e, e.ne(ctaWarpId, loader.getFirstWarp()),
        [&](OpBuilder &builder, Location loc) {
          Emitter others(builder, roles, target);
          scf::YieldOp::create(others, allocateTensorMemory(others, loader));
        },
        [&](OpBuilder &builder, Location loc) {
          Emitter ahead(builder, roles, target);
          scf::YieldOp::create(ahead, ahead.i32(0));
        });
    tensorMemoryBase = branch.getResult(0);
  } else if (allocates) {
    tensorMemoryBase = allocateTensorMemory(e, nullptr);
  }

  if (tile::getSwitch(roles->getParentOp(), tile::kDependentLaunchAttr) != true)
    return;
  llvm::for_each(roles.getOps<RoleOp>(), waitForEarlierKernels);
  if (ordersGridsItself(roles))
    return;
  // The next kernel must not take tensor memory that this one still needs.
  e.when(e.eq(ctaWarpId, 0), [&] {
    NVVM::GriddepcontrolOp::create(e,
                                   NVVM::GridDepActionKind::launch_dependents);
  });
}

void Schedule::tearDown(Emitter &e) {
  bool isCluster =
      e.cluster.getSize() > 1 && (tensorMemoryBase || !rings.empty());
  // Every commit is waited for, but a release may be on its way at the end.
  bool awaitsReleases = llvm::all_of(rings, [](const RingInfo &ring) {
    return ring.empty.reach == Reach::Own || !ring.empty.arrivals ||
           ring.hasLateReleases;
  });
  auto meet = [&] {
    if (!isCluster)
      return e.barrier();
    if (awaitsReleases) {
      // This fence completes the reads. One that released to the cluster would
      // also wait for the results to reach L2.
      e.ptx("fence.acq_rel.cta;", {}, {}, /*hasEffects=*/true);
      NVVM::ClusterArriveRelaxedOp::create(e, UnitAttr());
    } else {
      NVVM::ClusterArriveOp::create(e, UnitAttr());
    }
    NVVM::ClusterWaitOp::create(e, UnitAttr());
  };
  if (!tensorMemoryBase)
    return isCluster ? meet() : void();
  fenceTensorMemory(e, meet);
  e.when(e.eq(ctaWarpId, 0), [&] {
    NVVM::Tcgen05DeallocOp::create(e, toTensorPointer(e, tensorMemoryBase),
                                   e.i32(roles.getTensorColumns().value_or(0)),
                                   getCtaGroup(e));
  });
}
