//===- Rescale.cpp - Multiplying by factors that are mostly 1 -------------===//

#include "Rescale.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

Value lowering::needsRescaling(Emitter &e, ValueRange factors) {
  Value differs = e.i1(false);
  for (Value factor : SetVector<Value>(factors.begin(), factors.end()))
    differs = LLVM::OrOp::create(
        e, differs,
        LLVM::FCmpOp::create(e, LLVM::FCmpPredicate::une, factor, e.f32(1)));
  return NVVM::VoteSyncOp::create(e, e.getI1Type(), e.i32(-1), differs,
                                  NVVM::VoteSyncKind::any);
}

static Lowered lowerRescale(Emitter &e, tilegpu::RescaleOp,
                            Operands<tilegpu::RescaleOp> operands) {
  ValueRange sums = operands.getSums();
  auto branch = scf::IfOp::create(e, sums.getTypes(),
                                  needsRescaling(e, operands.getFactors()),
                                  /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(e, sums);
  e.setInsertionPointToStart(branch.thenBlock());
  SmallVector<Value> products;
  for (auto [sum, factor] : llvm::zip_equal(sums, operands.getFactors()))
    products.push_back(LLVM::FMulOp::create(e, sum, factor));
  scf::YieldOp::create(e, products);
  return SmallVector<Value>(branch.getResults());
}

void lowering::populateRescalePatterns(Patterns &patterns) {
  patterns.add(lowerRescale);
}
