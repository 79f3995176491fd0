//===- ExpandStages.cpp - Run the stages of a loop ahead ------------------===//
//
// The stages keep their own copy of the loop's counter and of the carried
// values that they need. Their results wait in a queue, which the loop carries,
// until their trip comes.
//
// Expects: `tilegpu-verify-stages` accepts the kernel.
// Ensures: no stage is left.
//
//===----------------------------------------------------------------------===//

#include "Lookahead.h"
#include "Support/Rewriting.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/PatternMatch.h"
#include "llvm/ADT/TypeSwitch.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_EXPANDSTAGESPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

namespace {
/// Where the stages are.
struct Cursor {
  /// Whether the loop makes the trip that they run next, and its counter.
  Value isMade;
  Value counter;
  SmallVector<Value> carried;
  /// The results for the trips before that one, the oldest first.
  SmallVector<Value> queue;

  SmallVector<Value> flatten() const {
    SmallVector<Value> values = {isMade, counter};
    values.append(carried);
    values.append(queue);
    return values;
  }

  /// A cursor like this one, made of `values`.
  Cursor unflatten(ValueRange values) const {
    return {values[0], values[1], values.slice(2, carried.size()),
            values.take_back(queue.size())};
  }
};

/// Writes the stages for one trip.
class TripWriter {
public:
  TripWriter(Lookahead &lookahead, const Cursor &cursor, bool isSure)
      : lookahead(lookahead), cursor(cursor), isSure(isSure) {
    copies.map(lookahead.loop.getInductionVar(), cursor.counter);
    copies.map(lookahead.carried, cursor.carried);
  }

  void write(OpBuilder &builder, const Stage &stage);
  /// The cursor of the next trip, with this trip's results in its queue.
  Cursor finish(OpBuilder &builder);

private:
  Operation *copy(OpBuilder &builder, Operation *op) {
    Operation *copy = builder.clone(*op, copies);
    copy->removeDiscardableAttr(stageAttrName);
    return copy;
  }

  Lookahead &lookahead;
  Cursor cursor;
  /// Whether the loop is known to make the trip.
  bool isSure;
  IRMapping copies;
};
} // namespace

/// Masks a load, a copy or a prefetch off unless `condition` holds.
static void maskOff(Operation *op, Value condition) {
  TypeSwitch<Operation *>(op).Case<tile::LoadOp, CopyAsyncOp, PrefetchOp>(
      [&](auto access) {
        ImplicitLocOpBuilder b(op->getLoc(), op);
        Value mask = condition;
        if (Type pointers = access.getPtr().getType();
            isa<TensorType>(pointers))
          mask = tile::SplatOp::create(b, tile::getMaskType(pointers), mask);
        if (access.getMask())
          mask = arith::AndIOp::create(b, mask, access.getMask());
        access.getMaskMutable().assign(mask);
      });
}

void TripWriter::write(OpBuilder &builder, const Stage &stage) {
  if (isSure) {
    for (Operation *op : stage.ops)
      copy(builder, op);
    return;
  }
  SetVector<Operation *> skipped = findSkipped(stage);
  for (Operation *op : stage.ops)
    if (!skipped.contains(op))
      maskOff(copy(builder, op), cursor.isMade);
  if (skipped.empty())
    return;
  OpBuilder ifMade =
      scf::IfOp::create(builder, skipped.front()->getLoc(), cursor.isMade)
          .getThenBodyBuilder();
  for (Operation *op : skipped)
    copy(ifMade, op);
}

Cursor TripWriter::finish(OpBuilder &builder) {
  scf::ForOp loop = lookahead.loop;
  for (Operation *op : lookahead.updates)
    copy(builder, op);
  // The next counter may overflow, but the distance to the bound cannot.
  ImplicitLocOpBuilder b(loop.getLoc(), builder);
  Value rest = arith::SubIOp::create(b, loop.getUpperBound(), cursor.counter);
  Value hasMore =
      arith::CmpIOp::create(b, arith::CmpIPredicate::ugt, rest, loop.getStep());
  Cursor next = {arith::AndIOp::create(b, cursor.isMade, hasMore),
                 arith::AddIOp::create(b, cursor.counter, loop.getStep()),
                 {},
                 cursor.queue};
  for (BlockArgument argument : lookahead.carried)
    next.carried.push_back(
        copies.lookupOrDefault(loop.getTiedLoopYieldedValue(argument)->get()));
  for (Value result : lookahead.results)
    next.queue.push_back(copies.lookup(result));
  return next;
}

static Value createHasTrips(scf::ForOp loop) {
  using enum arith::CmpIPredicate;
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  return arith::CmpIOp::create(b, loop.getUnsignedCmp() ? ult : slt,
                               loop.getLowerBound(), loop.getUpperBound());
}

/// Runs the stages of the first trips in front of the loop.
static Cursor writePrologue(Lookahead &lookahead, bool isSure) {
  scf::ForOp loop = lookahead.loop;
  Cursor cursor = {createHasTrips(loop), loop.getLowerBound(), {}, {}};
  for (BlockArgument argument : lookahead.carried)
    cursor.carried.push_back(loop.getTiedLoopInit(argument)->get());
  auto writeTrip = [&](OpBuilder &builder, const Cursor &from) {
    TripWriter writer(lookahead, from, isSure);
    for (const Stage &stage : lookahead.stages)
      writer.write(builder, stage);
    return writer.finish(builder);
  };

  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  unsigned trips = lookahead.getDistance();
  // A queue grows with each trip, so those cannot share a loop.
  if (trips == 1 || !lookahead.results.empty()) {
    for (unsigned trip = 0; trip < trips; ++trip)
      cursor = writeTrip(b, cursor);
    return cursor;
  }
  Value zero = createI32(b, b.getLoc(), 0), one = createI32(b, b.getLoc(), 1);
  auto prologue = scf::ForOp::create(
      b, zero, createI32(b, b.getLoc(), trips), one, cursor.flatten(),
      [&](OpBuilder &inner, Location loc, Value, ValueRange from) {
        scf::YieldOp::create(
            inner, loc, writeTrip(inner, cursor.unflatten(from)).flatten());
      });
  return cursor.unflatten(prologue.getResults());
}

/// Returns the loop that replaces that of `lookahead`.
static scf::ForOp writeBody(Lookahead &lookahead, const Cursor &first,
                            bool isSure) {
  scf::ForOp loop = lookahead.loop;
  SmallVector<Operation *> old(llvm::make_pointer_range(*loop.getBody()));
  SmallVector<Value> inits = first.flatten();
  // These stand for the new arguments while the old loop is still whole.
  IRRewriter rewriter(loop);
  auto arguments = UnrealizedConversionCastOp::create(
      rewriter, loop.getLoc(), ValueRange(inits).getTypes(), ValueRange());
  Cursor cursor = first.unflatten(arguments.getResults());

  SmallVector<Value> due(
      ArrayRef(cursor.queue).take_front(lookahead.results.size()));
  cursor.queue.erase(cursor.queue.begin(), cursor.queue.begin() + due.size());
  TripWriter writer(lookahead, cursor, isSure);
  for (const Stage &stage : lookahead.stages) {
    rewriter.setInsertionPoint(stage.place);
    writer.write(rewriter, stage);
  }
  rewriter.setInsertionPoint(loop.getBody()->getTerminator());
  SmallVector<Value> next = writer.finish(rewriter).flatten();

  rewriter.replaceAllUsesWith(lookahead.results, due);
  DenseSet<Operation *> remaining(llvm::from_range, lookahead.remaining);
  for (Operation *op : llvm::reverse(old))
    if (!remaining.contains(op))
      op->erase();
  rewriter.setInsertionPoint(loop);
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, inits, /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument>) { return next; }));
  rewriter.replaceOp(
      arguments, ValueRange(loop.getRegionIterArgs().take_back(inits.size())));
  return loop;
}

/// Moves `loop` into a branch that is taken only if it has trips.
static void requireTrips(scf::ForOp loop) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  auto branch =
      scf::IfOp::create(b, loop.getResultTypes(), createHasTrips(loop),
                        /*addThenBlock=*/true, /*addElseBlock=*/true);
  loop.replaceAllUsesWith(branch);
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, loop.getInitArgs());
  b.setInsertionPointToStart(branch.thenBlock());
  loop->moveBefore(scf::YieldOp::create(b, loop.getResults()));
}

/// Ends `loop` a trip early, and runs only `ops` of that trip behind it.
static void peelLastTrip(scf::ForOp loop, ArrayRef<Operation *> ops) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Value one = arith::ConstantOp::create(
      b, b.getIntegerAttr(loop.getStep().getType(), 1));
  Value highest = arith::SubIOp::create(b, loop.getUpperBound(), one);
  Value excess = arith::RemUIOp::create(
      b, arith::SubIOp::create(b, highest, loop.getLowerBound()),
      arith::MaxUIOp::create(b, loop.getStep(), one));
  loop.setUpperBound(arith::SubIOp::create(b, highest, excess));

  IRMapping copies;
  copies.map(loop.getInductionVar(), loop.getUpperBound());
  copies.map(loop.getRegionIterArgs(), loop.getResults());
  Operation *exit = loop->getBlock()->getTerminator();
  b.setInsertionPoint(exit);
  for (Operation *op : ops.drop_back())
    b.clone(*op, copies);
  for (auto [result, yielded] :
       llvm::zip(exit->getOpOperands(), loop.getYieldedValues()))
    result.set(copies.lookupOrDefault(yielded));
}

/// Lets the products that have come between a `wgmma` and its wait run on.
static void relaxWaits(Block *block) {
  for (ProductWaitOpInterface wait : block->getOps<ProductWaitOpInterface>())
    if (auto product =
            wait.getAcc().getDefiningOp<RegisterProductOpInterface>();
        product && product->getBlock() == block)
      wait.setPending(
          llvm::count_if(llvm::make_range(std::next(product->getIterator()),
                                          wait->getIterator()),
                         llvm::IsaPred<RegisterProductOpInterface>));
}

static scf::ForOp expand(Lookahead &lookahead) {
  bool peels = lookahead.needsPeeling();
  if (peels)
    requireTrips(lookahead.loop);
  scf::ForOp loop =
      writeBody(lookahead, writePrologue(lookahead, peels), peels);
  if (peels) {
    peelLastTrip(loop, lookahead.remaining);
    relaxWaits(loop.getBody());
  }
  return loop;
}

namespace {
struct ExpandStagesPass
    : tilegpu::impl::ExpandStagesPassBase<ExpandStagesPass> {
  void runOnOperation() override {
    SmallVector<scf::ForOp> loops;
    getOperation().walk([&](scf::ForOp loop) { loops.push_back(loop); });
    for (scf::ForOp loop : loops) {
      while (!loop.getOps<StageOp>().empty()) {
        Lookahead furthest = Lookahead::getAll(loop).front();
        if (failed(furthest.check()))
          return signalPassFailure();
        loop = expand(furthest);
      }
    }
  }
};
} // namespace
