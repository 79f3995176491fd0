//===- Placement.cpp - What lies in tensor memory -------------------------===//
//
// A sum that is updated in place takes no registers between its updates, but
// threads and the tensor core must take turns at it. That pays if they take
// turns in the loop anyway, or if registers cannot hold it beside a product.
//
// A left factor that is computed from a product has a row in each thread, which
// is how tensor memory takes it. The MMA then reads less shared memory. One
// that a loop decodes goes there too, and so skips shared memory altogether.
//
// Ensures: either is chosen only if tensor memory has room for a slot of every
// ring, even if no two are merged. So neither gets a kernel refused.
//
//===----------------------------------------------------------------------===//

#include "Placement.h"

#include "Budget/Registers.h"
#include "Staging.h"
#include "Support/Factors.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Layout/NamedLayouts.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// The chains that belong to no sum yet, by their results.
using FreeChains = DenseMap<Value, AccumulatorChain *>;

static int64_t countColumns(Value matrix) {
  return getTensorBufferType(matrix.getType()).getPitch();
}

/// Whether each warp has its own part of `matrix` to write, however many warps
/// the kernel gets.
static bool isWideEnough(Value matrix) {
  return !makeTensorLoadLayout(tile::getShape(matrix.getType()),
                               mostComputeWarps)
              .getCopyMask(Dim::Warp);
}

/// Whether `value` is made from what `trip` carries, by chains and elementwise
/// ops. If so, adds those chains to the trip, in order.
static bool trace(Value value, Trip &trip, const FreeChains &chains,
                  DenseSet<Value> &seen) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getParentOp() != trip.loop || !seen.insert(value).second)
    return value == trip.carried;
  if (AccumulatorChain *chain = chains.lookup(value)) {
    if (!trace(chain->init->get(), trip, chains, seen))
      return false;
    trip.chains.push_back(chain);
    return true;
  }
  return op->hasTrait<OpTrait::Elementwise>() &&
         llvm::any_of(op->getOperands(), [&](Value operand) {
           return trace(operand, trip, chains, seen);
         });
}

/// Whether the tensor core waits in `loop` for a factor that only the compute
/// warps can give it.
static bool takesTurns(scf::ForOp loop,
                       const ReplicationAnalysis &replication) {
  return llvm::any_of(findDots(loop), [&](Operation *dot) {
    return llvm::any_of(dot->getOpOperands(), [&](OpOperand &operand) {
      return &operand != DotOperands(dot).acc &&
             replication.isBound(operand.get());
    });
  });
}

static std::optional<Trip> matchTrip(scf::ForOp loop, BlockArgument carried,
                                     const FreeChains &chains) {
  Trip trip = {loop, carried};
  DenseSet<Value> seen;
  if (!trace(loop.getTiedLoopYieldedValue(carried)->get(), trip, chains,
             seen) ||
      trip.chains.empty() ||
      trip.chains.front()->result.getType() != carried.getType())
    return std::nullopt;
  return trip;
}

/// Adds `trip` to the sum that enters its loop, or else starts a sum with it.
static void addTrip(SmallVectorImpl<CarriedSum> &sums, Trip trip) {
  Value init = trip.loop.getTiedLoopInit(trip.carried)->get();
  auto *earlier = llvm::find_if(sums, [&](CarriedSum &sum) {
    Trip &last = sum.back();
    return last.loop.getTiedLoopResult(last.carried) == init &&
           init.hasOneUse() && last.loop->getBlock() == trip.loop->getBlock();
  });
  (earlier == sums.end() ? sums.emplace_back() : *earlier).push_back(trip);
}

/// Takes the chains of the sums that it returns out of `chains`.
static SmallVector<CarriedSum, 1>
findSums(func::FuncOp kernel, FreeChains &chains, const Target &target,
         const ReplicationAnalysis &replication) {
  SmallVector<CarriedSum, 1> sums;
  kernel.walk([&](scf::ForOp loop) {
    for (BlockArgument carried : loop.getRegionIterArgs()) {
      std::optional<Trip> trip = matchTrip(loop, carried, chains);
      if (!trip || !isWideEnough(carried))
        continue;
      int64_t elements = cast<ShapedType>(carried.getType()).getNumElements();
      if (fitsBesideAProduct(elements, target) &&
          !takesTurns(loop, replication))
        continue;
      for (AccumulatorChain *chain : trip->chains)
        chains.erase(chain->result);
      addTrip(sums, *trip);
    }
  });
  return sums;
}

/// Whether `matrix` is computed element by element from a product, of this trip
/// or an earlier one.
static bool comesFromProduct(Value matrix) {
  SetVector<Value> sources;
  sources.insert(matrix);
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i].getDefiningOp();
    if (op && isDot(op))
      return true;
    if (op && op->hasTrait<OpTrait::Elementwise>())
      sources.insert_range(op->getOperands());
    for (OpOperand *incoming : getIncomingOperands(sources[i]))
      sources.insert(incoming->get());
  }
  return false;
}

static int64_t countScaleColumns(Operation *dot) {
  int64_t columns = 0;
  for (auto [side, scales] : llvm::enumerate(DotOperands(dot).scales))
    columns += scales ? Stager::countScaleColumns(scales->get(), side) : 0;
  return columns;
}

Placement tilegpu::choosePlacement(func::FuncOp kernel,
                                   MutableArrayRef<AccumulatorChain> chains,
                                   const Target &target,
                                   const ReplicationAnalysis &replication) {
  bool isPair = getCluster(kernel).getPair();
  FreeChains free;
  for (AccumulatorChain &chain : chains)
    free[chain.result] = &chain;
  Placement placement;
  if (!isPair)
    placement.sumsInPlace = findSums(kernel, free, target, replication);

  SmallVector<Operation *> dots = findDots(kernel);
  int64_t room = target.tensorMemoryColumns;
  for (CarriedSum &sum : placement.sumsInPlace)
    room -= countColumns(sum.front().carried);
  for (Value product : free.keys())
    room -= countColumns(product);
  for (Operation *dot : dots)
    room -= countScaleColumns(dot);
  if (room < 0)
    return {};

  DenseSet<Value> placed;
  for (Operation *dot :
       llvm::make_filter_range(dots, llvm::IsaPred<tile::DotOp>)) {
    Value lhs = getWholeLhs(DotOperands(dot).factors[0]->get());
    if (!placed.contains(lhs)) {
      if (!((comesFromProduct(lhs) && !isPair) || isDecodedInLoop(lhs)) ||
          !isWideEnough(lhs) || countColumns(lhs) > room)
        continue;
      room -= countColumns(lhs);
      placed.insert(lhs);
    }
    placement.dotsWithTensorLhs.insert(dot);
  }
  return placement;
}
