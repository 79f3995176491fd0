//===- LayoutAssigner.h - The graph of a role's tiles -----------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LAYOUTS_LAYOUTASSIGNER_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LAYOUTS_LAYOUTASSIGNER_H

#include "LayoutRules.h"

#include "quartile/Dialect/Tile/IR/Tile.h"

#include <deque>

namespace quartile::tilegpu {

inline bool isTensor(mlir::Value value) {
  return llvm::isa<mlir::TensorType>(value.getType());
}

/// An op, or the values that a loop or branch ties together.
struct LayoutNode {
  /// Null for values that control flow ties together.
  mlir::Operation *op = nullptr;
  llvm::SmallVector<mlir::OpOperand *> inputs;
  llvm::SmallVector<mlir::Value> outputs;
  std::optional<GlobalAccess> access;
  /// A neighbour's layout that did not suit the access.
  std::optional<LinearLayout> refused;
  bool isDecided = false;

  llvm::ArrayRef<int64_t> getShape() const {
    return tile::getShape((op ? getPrincipalTile(op) : outputs[0]).getType());
  }
};

/// Works on the tiles of one role.
class LayoutAssigner {
public:
  LayoutAssigner(RoleOp role, const AxisAnalysis &axes)
      : role(role), numWarps(role.getWarps()), axes(axes) {}

  mlir::LogicalResult buildGraph();
  void decideAll();
  void rewrite();

private:
  mlir::LogicalResult addOp(mlir::Operation *op);
  void addNode(LayoutNode node);
  void tie(llvm::MutableArrayRef<mlir::OpOperand> first,
           llvm::MutableArrayRef<mlir::OpOperand> second,
           mlir::ValueRange arguments, mlir::ValueRange results);

  int64_t getReducedRun(const LayoutNode &access) const;
  LinearLayout gatherScannedAxis(LinearLayout layout,
                                 const LayoutNode &access) const;
  std::optional<LinearLayout> gatherButterflies(const LayoutNode &load) const;
  LinearLayout chooseAlone(const LayoutNode &node) const;
  void decideScatteredBlocks(LayoutNode &load);
  void decide(LayoutNode &node,
              llvm::function_ref<LinearLayout(mlir::OpOperand &)> inputLayout,
              llvm::function_ref<LinearLayout()> outputLayout);
  void decide(LayoutNode &node, const LinearLayout &principal);
  void offer(LayoutNode &node, mlir::Value tile, const LinearLayout &layout);
  void want(mlir::Value tile, LayoutAttr layout);
  void flood();

  bool isCheaperAgain(mlir::Value tile, LayoutAttr layout,
                      unsigned depth = 0) const;
  mlir::Value getInLayout(mlir::Value tile, LayoutAttr layout);
  mlir::Value repeatInLayout(mlir::Operation *op, LayoutAttr layout);

  LayoutAttr intern(const LinearLayout &layout) {
    return LayoutAttr::get(role.getContext(), layout);
  }

  RoleOp role;
  unsigned numWarps;
  const AxisAnalysis &axes;

  std::deque<LayoutNode> nodes;
  llvm::DenseMap<mlir::Value, LayoutNode *> producers;
  llvm::DenseMap<mlir::OpOperand *, LayoutNode *> users;
  /// Results of index arithmetic.
  llvm::SetVector<mlir::Value> repeatable;
  /// Loads in a loop that say what its copies fetch. A conversion would join
  /// the warps on each trip, so they count as index arithmetic.
  llvm::DenseSet<mlir::Operation *> copyIndices;

  std::deque<LayoutNode *> worklist;
  llvm::DenseMap<mlir::Value, LayoutAttr> layouts;
  llvm::DenseMap<mlir::OpOperand *, LayoutAttr> wanted;
  /// The layouts in which a tile is wanted, then the value that has each.
  llvm::DenseMap<std::pair<mlir::Value, mlir::Attribute>, mlir::Value> versions;
};

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LAYOUTS_LAYOUTASSIGNER_H
