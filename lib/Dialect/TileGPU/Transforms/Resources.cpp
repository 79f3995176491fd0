//===- Resources.cpp - What a kernel takes up -----------------------------===//

#include "Resources.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"
#include "quartile/Layout/NamedLayouts.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// The widest swizzle pattern repeats after this many bytes.
static constexpr uint32_t patternBytes = 1024;

uint64_t Memory::getSize() const {
  uint64_t size = 0;
  for (const Reservation &reservation : reservations)
    size += reservation.size;
  return size;
}

static void reserve(MemoryNeeds &needs, StringRef label, BufferType type,
                    uint64_t slots, std::function<void(uint32_t)> place) {
  std::string description =
      llvm::formatv("{0} ({1}x{2})", label, tile::formatShape(type.getShape()),
                    type.getElementType());
  if (slots > 1)
    description += llvm::formatv(", {0} slots", slots);
  Memory &memory = type.isShared() ? needs.shared : needs.tensor;
  memory.reservations.push_back({description, type.getPitch() * slots,
                                 std::min(type.getPitch(), patternBytes),
                                 std::move(place)});
}

static void reserve(MemoryNeeds &needs, RingOp ring) {
  ArrayRef<BufferType> types = ring.getType().getBuffers();
  for (auto [index, label] :
       llvm::enumerate(ring.getLabels().getAsValueRange<StringAttr>())) {
    reserve(needs, label, types[index], ring.getDepth().value_or(1),
            [=](uint32_t offset) mutable {
              SmallVector<int32_t> offsets(
                  ring.getOffsets().value_or(ArrayRef<int32_t>()));
              offsets.resize(types.size());
              offsets[index] = offset;
              ring.setOffsets(offsets);
            });
  }
}

MemoryNeeds::MemoryNeeds(RolesOp roles) {
  SmallVector<RingOp> rings;
  roles->getParentOp()->walk([&](Operation *op) {
    if (auto ring = dyn_cast<RingOp>(op))
      reserve(*this, rings.emplace_back(ring));
    if (auto alloc = dyn_cast<AllocOp>(op))
      reserve(*this, alloc.getLabel(), alloc.getType(), 1,
              [=](uint32_t offset) mutable { alloc.setOffset(offset); });
  });

  for (RoleOp role : roles.getOps<RoleOp>()) {
    uint32_t bytes = 0;
    role.walk(
        [&](Operation *op) { bytes = std::max(bytes, getScratchBytes(op)); });
    if (bytes)
      shared.reservations.push_back(
          {("scratch of the " + role.getName() + " warps").str(),
           llvm::alignTo(bytes, patternBytes), patternBytes,
           [=](uint32_t offset) mutable { role.setScratch(offset); }});
  }

  auto getBarrierBytes = [](RingOp ring) {
    return uint64_t{slotBarrierBytes} * ring.getDepth().value_or(1);
  };
  bool needsMailbox = !tensor.reservations.empty();
  uint64_t bytes = llvm::sum_of(llvm::map_range(rings, getBarrierBytes)) +
                   (needsMailbox ? barrierBytes : 0);
  if (bytes)
    shared.reservations.push_back(
        {"barriers", bytes, barrierBytes, [=](uint32_t offset) mutable {
           for (RingOp ring : rings) {
             ring.setBarriers(offset);
             offset += getBarrierBytes(ring);
           }
           if (needsMailbox)
             roles.setMailbox(offset);
         }});

  for (Memory *memory : {&shared, &tensor})
    llvm::sort(memory->reservations,
               [](const Reservation &lhs, const Reservation &rhs) {
                 return lhs.alignment > rhs.alignment;
               });
}

int64_t
tilegpu::getAccumulatorRegisters(ArrayRef<RankedTensorType> accumulators,
                                 unsigned numWarps) {
  int64_t elements = 0;
  for (RankedTensorType type : accumulators)
    elements += type.getNumElements();
  return elements / (int64_t{numWarps} * warpSize);
}

SmallVector<RankedTensorType> tilegpu::getLiveAccumulators(Operation *root) {
  SmallVector<RankedTensorType> most;
  root->walk([&](Block *block) {
    SmallVector<RankedTensorType> types;
    for (Operation &op : *block) {
      auto wgmma = dyn_cast<WgmmaOp>(op);
      if (isa<LoadTensorOp>(op) ||
          (wgmma && !wgmma.getAcc().getDefiningOp<WgmmaWaitOp>()))
        types.push_back(cast<RankedTensorType>(op.getResult(0).getType()));
    }
    if (getAccumulatorRegisters(types, 1) > getAccumulatorRegisters(most, 1))
      most = types;
  });
  return most;
}
