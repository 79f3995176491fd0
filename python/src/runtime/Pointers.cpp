//===- Pointers.cpp - What the pointers of a launch can reach -------------===//

#include "Pointers.h"
#include "Torch.h"

#include "quartile/Runtime/CudaDevice.h"

#include "llvm/ADT/STLExtras.h"

using namespace quartile;
using namespace quartile::python;

static MemoryRange getTorchStorage(py::handle tensor, uint64_t address,
                                   unsigned elementBytes) {
  // The offset is cheaper to ask for than the storage's address.
  auto offset = callMethod<"storage_offset">(tensor).cast<uint64_t>();
  py::object storage = callMethod<"untyped_storage">(tensor);
  uint64_t begin = address - offset * elementBytes;
  return {begin, begin + callMethod<"nbytes">(storage).cast<uint64_t>()};
}

static std::optional<MemoryRange> findHostStorage(py::handle array) {
  py::object bounds =
      imported<"quartile._runtime.storage", "find_bounds">()(array);
  if (bounds.is_none())
    return std::nullopt;
  auto [begin, end] = bounds.cast<std::pair<uint64_t, uint64_t>>();
  return MemoryRange{begin, end};
}

const std::optional<MemoryRange> &Pointers::Pointer::getStorage() {
  if (std::exchange(wasAsked, true))
    return storage;
  if (address == 0)
    storage = MemoryRange();
  else if (isTorchTensor(array))
    storage = getTorchStorage(array, address, elementBytes);
  else if (device == Array::host)
    storage = findHostStorage(array);
  else
    storage = findGpuAllocation(address);
  return storage;
}

MemoryRange Pointers::getReach(unsigned argument, const Arguments &arguments) {
  Pointer *pointer = llvm::partition_point(
      pointers, [&](const Pointer &each) { return each.argument < argument; });
  if (pointer == pointers.end() || pointer->argument != argument)
    return arguments.ranges[argument];
  return pointer->getStorage().value_or(MemoryRange{0, UINT64_MAX});
}

bool Pointers::mayMeet(llvm::ArrayRef<std::array<unsigned, 2>> pairs,
                       const Arguments &arguments) {
  return !pointers.empty() &&
         llvm::any_of(pairs, [&](std::array<unsigned, 2> pair) {
           return getReach(pair[0], arguments)
               .overlaps(getReach(pair[1], arguments));
         });
}

void Pointers::openSharedStorages(Arguments &arguments) {
  for (Pointer &pointer : pointers) {
    const std::optional<MemoryRange> &storage = pointer.getStorage();
    if (!storage)
      continue;
    auto isNeighbour = [&](const Pointer &other) {
      return other.address != pointer.address &&
             storage->overlaps({other.address, other.address + 1});
    };
    if (!pointer.leavesItsSlice && llvm::none_of(pointers, isNeighbour))
      continue;
    MemoryRange &range = arguments.ranges[pointer.argument];
    range.begin = storage->begin;
    range.end = storage->end;
  }
}
