//===- StreamDeal.cpp - Who runs what under stream-K ----------------------===//

#include "StreamDeal.h"

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::arith;
using namespace quartile::tilegpu;

static Value getConstant(ImplicitLocOpBuilder &b, int64_t value) {
  return ConstantIntOp::create(b, value, 32);
}

static Value isBelow(ImplicitLocOpBuilder &b, Value lhs, Value rhs) {
  return CmpIOp::create(b, CmpIPredicate::ult, lhs, rhs);
}

StreamDeal::StreamDeal(ImplicitLocOpBuilder &b, Value programs)
    : b(b), programs(programs), cluster(ClusterIdOp::create(b)),
      clusters(NumClustersOp::create(b)) {
  Value zero = getConstant(b, 0), one = getConstant(b, 1);
  Value whole = getConstant(b, OwnDepthOp::whole);
  Value rest = RemUIOp::create(b, programs, clusters);
  Value andAWave =
      MinUIOp::create(b, programs, AddIOp::create(b, rest, clusters));
  shared = SelectOp::create(b, isBelow(b, zero, rest), andAWave, zero);

  // The first `longer` stretches have one unit more than `length`.
  Value units = MulIOp::create(b, shared, whole);
  Value length = DivUIOp::create(b, units, clusters);
  Value longer = RemUIOp::create(b, units, clusters);
  auto getStart = [&](Value number) -> Value {
    Value even = MulIOp::create(b, number, length);
    return AddIOp::create(b, even, MinUIOp::create(b, number, longer));
  };
  begin = getStart(cluster);
  end = getStart(AddIOp::create(b, cluster, one));
  Value firstProgram = DivUIOp::create(b, begin, whole);
  endProgram = CeilDivUIOp::create(b, end, whole);
  touched = SubIOp::create(b, endProgram, firstProgram);

  // Its owner is the last cluster whose stretch starts no later than a unit.
  Value unit = MulIOp::create(b, firstProgram, whole);
  Value amongLonger = DivUIOp::create(b, unit, AddIOp::create(b, length, one));
  Value beyond = SubIOp::create(b, unit, longer);
  Value amongOthers =
      DivUIOp::create(b, beyond, MaxUIOp::create(b, length, one));
  Value owner = SelectOp::create(b, isBelow(b, amongLonger, longer),
                                 amongLonger, amongOthers);
  earlier = SubIOp::create(b, cluster, owner);
}

Value StreamDeal::countTurns() {
  Value others = SubIOp::create(b, programs, shared);
  return AddIOp::create(b, touched, DivUIOp::create(b, others, clusters));
}

StreamDeal::Turn StreamDeal::getTurn(Value index) {
  Value zero = getConstant(b, 0), one = getConstant(b, 1);
  Value whole = getConstant(b, OwnDepthOp::whole);
  Value isShared = isBelow(b, index, touched);
  Value backwards =
      SubIOp::create(b, endProgram, AddIOp::create(b, index, one));
  Value inTurn = MulIOp::create(b, SubIOp::create(b, index, touched), clusters);
  inTurn = AddIOp::create(b, inTurn, AddIOp::create(b, shared, cluster));

  Value origin = MulIOp::create(b, backwards, whole);
  Value first = MaxSIOp::create(b, SubIOp::create(b, begin, origin), zero);
  first = SelectOp::create(b, isShared, first, zero);
  Value last = MinSIOp::create(b, SubIOp::create(b, end, origin), whole);
  last = SelectOp::create(b, isShared, last, whole);
  return {SelectOp::create(b, isShared, backwards, inTurn),
          {first, last, CmpIOp::create(b, CmpIPredicate::eq, last, whole),
           SelectOp::create(b, isBelow(b, zero, first), earlier, zero)}};
}
