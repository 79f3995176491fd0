//===- Conversions.cpp - Give each user the layout that it wants ----------===//

#include "LayoutAssigner.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

Value LayoutAssigner::repeatInLayout(Operation *op, LayoutAttr layout) {
  Operation *copy = OpBuilder(op).clone(*op);
  for (OpOperand &operand : copy->getOpOperands())
    if (isTensor(operand.get()))
      operand.set(getInLayout(
          operand.get(), intern(getOperandLayout(operand, layout.getMap()))));
  Value result = copy->getResult(0);
  RankedTensorType type = withLayout(result.getType(), layout.getMap());
  result.setType(type);
  if (auto constant = dyn_cast<arith::ConstantOp>(copy))
    if (auto elements = dyn_cast<DenseElementsAttr>(constant.getValue()))
      constant.setValueAttr(elements.reshape(type));
  return result;
}

/// Whether to repeat the op of `tile` in `layout`, and not convert its result.
bool LayoutAssigner::isCheaperAgain(Value tile, LayoutAttr layout,
                                    unsigned depth) const {
  constexpr unsigned mostOps = 8;
  Operation *op = tile.getDefiningOp();
  if (isa_and_present<LoadSharedOp>(op))
    return depth == 0 && tile::getElementBitWidth(tile.getType()) >= 16;
  bool isLight = isa_and_present<arith::AddFOp, arith::SubFOp, arith::NegFOp,
                                 math::AbsFOp, arith::AndIOp, arith::BitcastOp,
                                 arith::CmpFOp, arith::SelectOp>(op);
  return isLight && depth < mostOps &&
         llvm::all_of(
             op->getOperands(),
             [&](Value operand) {
               return !isTensor(operand) ||
                      matchPattern(operand, m_Constant()) ||
                      versions.contains({operand, layout}) ||
                      isCheaperAgain(operand, layout, depth + 1);
             });
}

Value LayoutAssigner::getInLayout(Value tile, LayoutAttr layout) {
  if (layouts.lookup(tile) == layout)
    return tile;
  if (Value known = versions.lookup({tile, layout}))
    return known;
  Value version;
  if (repeatable.contains(tile) || isCheaperAgain(tile, layout)) {
    version = repeatInLayout(tile.getDefiningOp(), layout);
  } else {
    OpBuilder builder(tile.getContext());
    builder.setInsertionPointAfterValue(tile);
    version = ConvertLayoutOp::create(
        builder, tile.getLoc(), withLayout(tile.getType(), layout.getMap()),
        tile);
  }
  return versions[{tile, layout}] = version;
}

void LayoutAssigner::rewrite() {
  // An op that is repeated must still have its first operands.
  SmallVector<std::pair<OpOperand *, Value>> changes;
  for (LayoutNode &node : nodes) {
    for (Value output : node.outputs)
      output.setType(withLayout(output.getType(), layouts.at(output).getMap()));
    for (OpOperand *input : node.inputs)
      changes.emplace_back(input, getInLayout(input->get(), wanted.at(input)));
  }
  for (auto [input, version] : changes)
    input->set(version);
  for (Value original : llvm::reverse(repeatable))
    original.getDefiningOp()->erase();
}
