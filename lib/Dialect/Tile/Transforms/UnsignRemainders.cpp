//===- UnsignRemainders.cpp - Offsets that wrap around --------------------===//
//
// `-64 % 64` is 0 but `-63 % 64` is -63, so a signed remainder breaks runs of
// neighbours, and `base + offsets % n` would be accessed element by element.
//
// Requires: no offset is negative. The launcher checks that.
//
//===----------------------------------------------------------------------===//

#include "IndexAnalysis.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/Tile/Transforms/Passes.h"

namespace quartile::tile {
#define GEN_PASS_DEF_UNSIGNREMAINDERSPASS
#include "quartile/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace quartile::tile

using namespace mlir;
using namespace quartile;
using namespace quartile::tile;

/// Whether `index` is only scaled, shifted and added to pointers. The program
/// then promises that the arithmetic behind it does not overflow.
static bool isOnlyAnOffset(Value index) {
  SetVector<Operation *> users(llvm::from_range, index.getUsers());
  for (size_t next = 0; next < users.size(); ++next) {
    Operation *user = users[next];
    if (isa<arith::AddIOp, arith::MulIOp, arith::ExtSIOp, BroadcastOp,
            ReshapeOp, TransOp, HintOp>(user))
      users.insert_range(user->getUsers());
    else if (!isa<AddPtrOp>(user))
      return false;
  }
  return true;
}

static void unsign(arith::RemSIOp remainder) {
  auto type = dyn_cast<RankedTensorType>(remainder.getType());
  if (!type || !isOnlyAnOffset(remainder))
    return;
  LaunchValues launch(remainder, kUnguardedAttr);
  IndexAnalysis analysis(launch);
  Position position = analysis.createPosition(type.getNumElements());
  Polynomial dividend = analysis.evaluate(remainder.getLhs(), position);
  bool hasRuns = llvm::any_of(position, [&](SymbolId bit) {
    return dividend.getCoefficientOf(bit) == 1;
  });
  if (!hasRuns || !analysis.getAssumptions().empty() ||
      !launch.requireAtLeast(analysis.getBounds(dividend).lower, 0) ||
      failed(launch.commit()))
    return;
  ImplicitLocOpBuilder b(remainder.getLoc(), remainder);
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(type));
  Value magnitude = b.createOrFold<arith::MaxSIOp>(
      remainder.getRhs(),
      b.createOrFold<arith::SubIOp>(zero, remainder.getRhs()));
  remainder.replaceAllUsesWith(
      b.createOrFold<arith::RemUIOp>(remainder.getLhs(), magnitude));
  remainder.erase();
}

namespace {
struct UnsignRemainders
    : tile::impl::UnsignRemaindersPassBase<UnsignRemainders> {
  void runOnOperation() override { getOperation().walk(unsign); }
};
} // namespace
