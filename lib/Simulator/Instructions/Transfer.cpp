//===- Transfer.cpp - The data of one bulk copy ---------------------------===//

#include "Instructions/Transfer.h"

namespace quartile::sim {

static constexpr unsigned chunkBytes = SharedMemory::chunkBytes;
static constexpr unsigned maxSharedBytes = 1 << 18;
using Element = TensorMap::Element;

TensorMap readTensorMap(const GlobalMemory &memory, uint64_t address) {
  if (classifyGeneric(address) != Space::Global)
    fail(Check::TensorMap,
         "a tensor map must be in global, constant or parameter memory; a "
         "parameter must be a grid constant");
  checkAlignment(address, 64);
  TensorMap map;
  std::memcpy(&map, memory.access(address, sizeof(map), false), sizeof(map));
  if (llvm::Error error = map.verify())
    fail(Check::TensorMap, "{0}", llvm::toString(std::move(error)));

  bool hasSteps = llvm::any_of(llvm::ArrayRef(map.steps).take_front(map.rank),
                               [](uint8_t step) { return step != 1; });
  bool changesValues = map.element >= Element::F32FlushToZero &&
                       map.element <= Element::TF32FlushToZero;
  if (map.interleave || hasSteps || map.swizzle > 4 || map.fillsWithNaN ||
      changesValues)
    fail(Check::Unsupported,
         "tensor maps with interleave, element strides, NaN fill, tf32 or ftz "
         "types, or swizzle codes above 4 are not implemented");
  return map;
}

Transfer::Transfer(uint64_t address, uint32_t bytes)
    : address(address), rowBytes(bytes) {
  checkAlignment(address, chunkBytes);
  if (bytes % chunkBytes)
    fail(Check::Operand, "a bulk copy of {0} bytes is not a multiple of 16",
         bytes);
  if (bytes > maxSharedBytes)
    fail(Check::Operand,
         "a bulk copy of {0} bytes is larger than shared memory", bytes);
}

Transfer::Transfer(const TensorMap &map, Coordinates corner)
    : map(map), corner(corner), address(map.address),
      rowBytes(map.box[0] * map.getElementBits() / 8) {
  for (unsigned axis = 1; axis < map.rank; ++axis)
    rowCount = std::min(rowCount * map.box[axis], 1U << 20);
  if (map.element >= Element::PaddedU4)
    chunkPayload = 2 * map.getElementBits();
  pitch = std::max(rowBytes / chunkPayload * chunkBytes, map.getSwizzleBytes());
  if (uint64_t(rowCount) * pitch > maxSharedBytes)
    fail(Check::TensorMap,
         "the box of the tensor map is larger than shared memory");
  if (int64_t(corner[0]) * map.getElementBits() % 128)
    fail(Check::Misaligned,
         "misaligned tensor copy: the innermost coordinate {0} is not a "
         "multiple of 16 bytes",
         corner[0]);
}

unsigned Transfer::getSharedAlignment() const { return map ? 128 : chunkBytes; }

Transfer::Row Transfer::getRow(uint32_t index) const {
  if (!map)
    return {address, 0, rowBytes};
  uint64_t start = address;
  for (unsigned axis = 1; axis < map->rank; ++axis) {
    int64_t position = int64_t(corner[axis]) + (index % map->box[axis]);
    if (position < 0 || static_cast<uint64_t>(position) >= map->extents[axis])
      return {};
    start += position * map->strides[axis - 1];
    index /= map->box[axis];
  }
  int64_t bits = map->getElementBits();
  int64_t first = corner[0] * bits / 8;
  auto clip = [&](int64_t byte) {
    return static_cast<uint32_t>(
        std::clamp<int64_t>(byte - first, 0, rowBytes));
  };
  return {start + first, clip(0),
          clip(static_cast<int64_t>(map->extents[0]) * bits / 8)};
}

uint32_t Transfer::getSharedOffset(uint32_t base, uint32_t row,
                                   uint32_t chunk) const {
  uint32_t linear = base + (row * pitch) + (chunk * chunkBytes);
  if (!map)
    return linear;
  return map->swizzle == 4 ? swizzleWideAtoms(linear)
                           : swizzle(linear, map->getSwizzleBytes());
}

void Transfer::countGlobal(Warp &warp, bool isWrite) const {
  const ArrayMap &arrays = warp.cluster.grid.arrayMap;
  Recorder::BulkCopy copy{arrays.place(address)};
  uint32_t requests = llvm::divideCeil(rowBytes, lineBytes);
  for (uint32_t index = 0; index < rowCount; ++index) {
    Row row = getRow(index);
    if (row.begin >= row.end) {
      copy.fills += requests;
      continue;
    }
    uint64_t start = arrays.place(row.address + row.begin);
    warp.cta.meter->countGlobal(start, row.end - row.begin, isWrite);
    if (copy.requests == 0)
      copy.address = start;
    copy.requests += requests;
    copy.bytes += llvm::alignTo(row.end - row.begin, sectorBytes);
  }
  if (warp.recorder)
    warp.recorder->noteBulk(warp.getSite(), copy, isWrite);
}

void Transfer::load(const GlobalMemory &memory, SharedLocation to,
                    const Accessor &accessor) const {
  for (uint32_t index = 0; index < rowCount; ++index) {
    Row row = getRow(index);
    const uint8_t *inside =
        row.begin < row.end
            ? memory.access(row.address + row.begin, row.end - row.begin, false)
            : nullptr;
    if (Cluster &cluster = to.cta->cluster; inside && cluster.grid.history)
      cluster.grid.history->record(cluster, accessor, {Mode::Read},
                                   row.address + row.begin,
                                   row.end - row.begin);
    for (uint32_t chunk = 0; chunk < rowBytes / chunkPayload; ++chunk) {
      Bytes bytes =
          to.cta->shared.access(getSharedOffset(to.offset, index, chunk),
                                chunkBytes, Mode::Write, accessor);
      std::memset(bytes.poison, 0, chunkBytes);
      uint32_t start = chunk * chunkPayload;
      uint32_t begin = std::max(start, row.begin);
      uint32_t end = std::min(start + chunkPayload, row.end);
      if (begin + chunkBytes == end) {
        std::memcpy(bytes.data, inside + (begin - row.begin), chunkBytes);
        continue;
      }
      std::memset(bytes.data, 0, chunkBytes);
      std::memset(bytes.poison + chunkPayload, 0xFF, chunkBytes - chunkPayload);
      if (begin < end)
        std::memcpy(bytes.data + (begin - start), inside + (begin - row.begin),
                    end - begin);
    }
  }
}

static void reduceInto(uint8_t *to, const uint8_t *from,
                       const Reduction &reduction) {
  unsigned step = reduction.type.getBytes();
  for (unsigned i = 0; i < chunkBytes; i += step) {
    uint64_t old = 0;
    uint64_t operand = 0;
    std::memcpy(&old, to + i, step);
    std::memcpy(&operand, from + i, step);
    uint64_t result = reduction.apply(old, operand);
    std::memcpy(to + i, &result, step);
  }
}

void Transfer::store(Grid &grid, SharedLocation from, const Accessor &accessor,
                     AgentId writer,
                     const std::optional<Reduction> &reduction) const {
  if (chunkPayload != chunkBytes)
    fail(Check::TensorMap,
         "a tensor map of a padded type cannot be stored through");
  if (std::ranges::min(corner) < 0)
    fail(Check::Operand,
         "a tensor store cannot start at a negative coordinate");
  std::unique_lock lock(grid.atomicMutex, std::defer_lock);
  if (reduction)
    lock.lock();
  Accessor writing = accessor;
  writing.engine = Engine::BulkWrite;
  writing.agent = writer;
  AccessKind kind{Mode::Write};
  if (reduction)
    kind =
        AccessKind::getAtomic(Mode::AtomicWrite, Scope::Gpu, reduction->type);

  for (uint32_t index = 0; index < rowCount; ++index) {
    Row row = getRow(index);
    // Hopper writes whole chunks, even past the end of a row.
    row.end = llvm::alignTo(row.end, chunkBytes);
    uint8_t *target =
        row.end ? grid.memory.access(row.address, row.end, true) : nullptr;
    for (uint32_t start = 0; start < rowBytes; start += chunkBytes) {
      Bytes bytes = from.cta->shared.access(
          getSharedOffset(from.offset, index, start / chunkBytes), chunkBytes,
          Mode::Read, accessor);
      if (start >= row.end)
        continue;
      if (bytes.hasPoison(chunkBytes))
        reportPoison(grid.options.checks,
                     format("global memory at {0:x}", row.address + start));
      if (grid.history)
        grid.history->record(from.cta->cluster, writing, kind,
                             row.address + start, chunkBytes,
                             reduction ? nullptr : bytes.data);
      if (reduction)
        reduceInto(target + start, bytes.data, *reduction);
      else
        std::memcpy(target + start, bytes.data, chunkBytes);
    }
  }
}

} // namespace quartile::sim
