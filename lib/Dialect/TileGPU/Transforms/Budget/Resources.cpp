//===- Resources.cpp - What a kernel takes up -----------------------------===//

#include "Resources.h"

#include "TransientRings.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

uint64_t Memory::getSize() const {
  uint64_t size = 0;
  for (const Reservation &reservation : reservations)
    size += reservation.size;
  return size;
}

std::string Memory::tabulate(StringRef name, uint64_t limit,
                             StringRef unit) const {
  std::string table =
      llvm::formatv("\n  {0}: {1} of {2} {3}", name, getSize(), limit, unit);
  for (const Reservation &reservation : reservations)
    table += llvm::formatv("\n    {0,7}  {1}", reservation.size,
                           reservation.description);
  return table;
}

static Reservation &reserve(MemoryNeeds &needs, StringRef label,
                            BufferType type, uint64_t slots,
                            std::function<void(uint32_t)> place) {
  std::string description =
      llvm::formatv("{0} ({1}x{2})", label, tile::formatShape(type.getShape()),
                    type.getElementType());
  if (slots > 1)
    description += llvm::formatv(", {0} slots", slots);
  Memory &memory = type.isShared() ? needs.shared : needs.tensor;
  return memory.reservations.emplace_back(
      Reservation{description, type.getPitch() * slots,
                  std::min(type.getPitch(), patternBytes), std::move(place)});
}

static void setOffset(RingOp ring, size_t index, uint32_t offset) {
  SmallVector<int32_t> offsets(ring.getOffsets().value_or(ArrayRef<int32_t>()));
  offsets.resize(ring.getType().getBuffers().size());
  offsets[index] = static_cast<int32_t>(offset);
  ring.setOffsets(offsets);
}

static void reserveOverlays(MemoryNeeds &needs, RingOp ring) {
  uint64_t slots = ring.getDepth().value_or(1);
  needs.shared.reservations.push_back(
      {llvm::formatv(
           "{0}, in turns, {1} slot{2}",
           llvm::join(ring.getLabels().getAsValueRange<StringAttr>(), "; "),
           slots, slots == 1 ? "" : "s"),
       ring.getPitch(0) * slots, patternBytes,
       [=](uint32_t offset) mutable {
         for (size_t index : llvm::seq(ring.getLabels().size()))
           setOffset(ring, index, offset + ring.getOffsetInSlot(index));
       },
       /*rank=*/0});
}

static void reserve(MemoryNeeds &needs, RingOp ring) {
  if (!ring.getOverlays().empty())
    return reserveOverlays(needs, ring);
  for (auto [index, label, type] :
       llvm::enumerate(ring.getLabels().getAsValueRange<StringAttr>(),
                       ring.getType().getBuffers())) {
    Reservation &reservation =
        reserve(needs, label, type, ring.getDepth().value_or(1),
                [=](uint32_t offset) { setOffset(ring, index, offset); });
    reservation.size -= ring.getOverlap();
    reservation.rank = 0;
  }
}

/// Lays `ring` over the buffers of other rings that come first in memory, and
/// reserves behind those what it needs beyond them.
static void reserveOverOthers(MemoryNeeds &needs, RingOp ring) {
  uint64_t reused = 0, bytes = 0;
  for (const Reservation &reservation : needs.shared.reservations)
    if (reservation.alignment == patternBytes && reservation.rank < 2)
      reused += reservation.size;
  SmallVector<uint32_t> offsets;
  for (BufferType type : ring.getType().getBuffers()) {
    offsets.push_back(bytes);
    bytes += llvm::alignTo(
        uint64_t{type.getPitch()} * ring.getDepth().value_or(1), patternBytes);
  }
  uint64_t overhang = bytes - std::min(bytes, reused);
  needs.shared.reservations.push_back(
      {llvm::formatv("{0}, beyond the {1} bytes that they reuse",
                     cast<StringAttr>(ring.getLabels()[0]).getValue(),
                     bytes - overhang),
       overhang, patternBytes,
       [=](uint32_t) {
         for (auto [index, offset] : llvm::enumerate(offsets))
           setOffset(ring, index, offset);
       },
       /*rank=*/1});
}

static void reserveTransient(MemoryNeeds &needs, ArrayRef<RingOp> rings) {
  Arena arena(rings);
  needs.shared.reservations.push_back(
      {llvm::formatv("{0} tiles, in turns", arena.places.size()), arena.size,
       patternBytes, [=](uint32_t offset) {
         for (Arena::Place place : arena.places) {
           setOffset(place.ring, place.index, offset + place.offset);
           place.ring.setTransient(true);
         }
       }});
}

MemoryNeeds::MemoryNeeds(func::FuncOp kernel) {
  kernel.walk([&](Operation *op) {
    if (isa<RingOp, AllocOp>(op))
      declarations.push_back(op);
  });
  kernel.walk([&](RoleOp role) {
    roles = role.getParentOp();
    uint32_t bytes = 0;
    role.walk(
        [&](Operation *op) { bytes = std::max(bytes, getScratchBytes(op)); });
    if (bytes)
      scratch.push_back(
          {("scratch of the " + role.getName() + " warps").str(),
           llvm::alignTo(bytes, patternBytes), patternBytes,
           [=](uint32_t offset) mutable { role.setScratch(offset); }});
  });
  update();
}

void MemoryNeeds::update() {
  shared = tensor = Memory();
  SmallVector<RingOp> rings, transient;
  for (Operation *op : declarations) {
    if (auto ring = dyn_cast<RingOp>(op)) {
      rings.push_back(ring);
      if (canBeTransient(ring))
        transient.push_back(ring);
      else if (!ring.getReusesMemory())
        reserve(*this, ring);
    }
    if (auto alloc = dyn_cast<AllocOp>(op))
      reserve(*this, alloc.getLabel(), alloc.getType(), 1,
              [=](uint32_t offset) mutable { alloc.setOffset(offset); });
  }
  for (RingOp ring : rings)
    if (ring.getReusesMemory())
      reserveOverOthers(*this, ring);
  if (!transient.empty())
    reserveTransient(*this, transient);
  shared.reservations.append(scratch);

  auto getBarrierBytes = [](RingOp ring) {
    return uint64_t{slotBarrierBytes} * ring.getDepth().value_or(1);
  };
  bool needsMailbox = !tensor.reservations.empty();
  uint64_t bytes = llvm::sum_of(llvm::map_range(rings, getBarrierBytes)) +
                   (needsMailbox ? barrierBytes : 0);
  if (bytes)
    shared.reservations.push_back({"barriers", bytes, barrierBytes,
                                   [=, roles = roles](uint32_t offset) mutable {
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
                 return std::tie(rhs.alignment, lhs.rank) <
                        std::tie(lhs.alignment, rhs.rank);
               });
}
