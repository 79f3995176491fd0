//===- Rings.cpp - Building rings -----------------------------------------===//

#include "Rings.h"

#include "Rewriting.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/Tile/IR/Tile.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

SmallVector<Operation *> tilegpu::getProgram(Block &entry) {
  DenseSet<Operation *> needed;
  SmallVector<Operation *> program;
  for (Operation &op : llvm::reverse(entry.without_terminator())) {
    if (!needed.contains(&op) &&
        !isa<RingOp, AllocOp, TensorMapOp, AdviseSplitsOp, AdvisePersistenceOp,
             tile::RequireNonNegativeOp>(op)) {
      program.push_back(&op);
      continue;
    }
    op.walk([&](Operation *nested) {
      for (Value operand : nested->getOperands())
        needed.insert(operand.getDefiningOp());
    });
  }
  std::ranges::reverse(program);
  return program;
}

bool tilegpu::allowsRoles(func::FuncOp kernel, const Target &target) {
  return target.hasRoles && !kernel->hasAttr(tile::kNoWarpSpecializeAttr);
}

bool tilegpu::isPersistent(func::FuncOp kernel) {
  return contains<NumClustersOp, TakeClusterOp>(kernel);
}

OpBuilder tilegpu::getDeclarationBuilder(Operation *op) {
  Block &entry = op->getParentOfType<func::FuncOp>().front();
  return OpBuilder(&entry,
                   llvm::find_if_not(entry, llvm::IsaPred<RingOp, AllocOp>));
}

/// The tile, view or pointer that `value` is made from, or null.
static Value getOrigin(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumOperands() == 0)
    return {};
  bool isDerived = isa<TensorType>(op->getOperand(0).getType()) ||
                   isa<tile::ViewLoadOp, tile::MakeViewOp, tile::AddPtrOp>(op);
  return isDerived ? op->getOperand(0) : Value();
}

std::string tilegpu::getLabel(Value value) {
  for (Value source = value; source; source = getOrigin(source))
    if (auto name = source.getLoc()->findInstanceOf<NameLoc>())
      return name.getName().str();
  if (auto place = value.getLoc()->findInstanceOf<FileLineColLoc>())
    return "line " + std::to_string(place.getLine());
  return "a tile";
}

RingOp tilegpu::declareRing(Operation *user, ArrayRef<BufferType> buffers,
                            ArrayRef<std::string> labels) {
  OpBuilder builder = getDeclarationBuilder(user);
  return RingOp::create(
      builder, user->getLoc(), builder.getType<RingType>(buffers),
      builder.getStrArrayAttr(llvm::to_vector_of<StringRef>(labels)),
      /*depth=*/nullptr, /*offsets=*/nullptr, /*barriers=*/nullptr);
}

RingWaitOp tilegpu::consumeSlot(OpBuilder &builder, Value ring, Agent agent) {
  auto wait = RingWaitOp::create(builder, ring.getLoc(), ring, agent);
  OpBuilder atEnd(wait->getBlock()->getTerminator());
  RingReleaseOp::create(atEnd, ring.getLoc(), ring, wait.getSlot(), agent);
  return wait;
}

bool tilegpu::isInPlaceWait(Operation *op) {
  auto wait = dyn_cast<RingWaitOp>(op);
  return wait && wait.getRing().getDefiningOp<RingOp>().getInPlace();
}

SmallVector<Operation *> tilegpu::findBufferAccesses(ValueRange buffers) {
  SmallVector<Operation *> accesses;
  SmallVector<Value> worklist = buffers;
  while (!worklist.empty()) {
    for (Operation *user : worklist.pop_back_val().getUsers()) {
      bool isPart = isa<BufferSliceOp, BufferAdvanceOp, BufferTransOp>(user);
      if (!isPart)
        accesses.push_back(user);
      if (isPart || isa<RegisterProductOpInterface>(user))
        worklist.push_back(user->getResult(0));
    }
  }
  return accesses;
}

Operation *tilegpu::findStoredLoad(StoreSharedOp store) {
  Operation *source = store.getValue().getDefiningOp();
  if (auto trans = dyn_cast_if_present<tile::TransOp>(source))
    source = trans.getSrc().getDefiningOp();
  return isa_and_present<tile::LoadOp, tile::ViewLoadOp>(source) ? source
                                                                 : nullptr;
}

Value tilegpu::sliceBuffer(OpBuilder &builder, Value buffer,
                           ArrayRef<int64_t> offsets, ArrayRef<int64_t> shape) {
  if (cast<BufferType>(buffer.getType()).getShape() == shape)
    return buffer;
  Location loc = buffer.getLoc();
  SmallVector<Value> values = llvm::map_to_vector(
      offsets, [&](int64_t offset) { return createI32(builder, loc, offset); });
  return BufferSliceOp::create(builder, loc, buffer, values, shape);
}
