//===- Pointers.h - What the pointers of a launch can reach -----*- C++ -*-===//
//
// A view is bounded by its shape, but a kernel may step a pointer anywhere in
// the storage that its array is a slice of. Asking a library for that storage
// takes time, so it waits until a guard needs the answer.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_PYTHON_RUNTIME_POINTERS_H
#define QUARTILE_PYTHON_RUNTIME_POINTERS_H

#include "Array.h"

#include "quartile/Runtime/Launcher.h"

namespace quartile::python {

class Pointers {
public:
  /// Notes that `object`, which was read as `array`, is argument `argument`.
  /// `leavesItsSlice` says that the kernel is meant to reach past the array.
  void add(unsigned argument, py::handle object, const Array &array,
           bool leavesItsSlice = false) {
    pointers.emplace_back(argument, object, array, leavesItsSlice);
  }

  /// Whether the arguments of some pair can reach the same memory.
  bool mayMeet(llvm::ArrayRef<std::array<unsigned, 2>> pairs,
               const Arguments &arguments);

  /// Widens the ranges that the simulator allows. A lone pointer that leaves
  /// its slice has most likely lost a mask, so it keeps its range. Pointers to
  /// different places of one storage may each reach all of it.
  void openSharedStorages(Arguments &arguments);

private:
  struct Pointer {
    Pointer(unsigned argument, py::handle object, const Array &read,
            bool leavesItsSlice)
        : array(py::reinterpret_borrow<py::object>(object)),
          address(read.address), argument(argument),
          elementBytes(read.getElementBytes()), device(read.device),
          leavesItsSlice(leavesItsSlice) {}

    /// Nothing if the array's library does not tell.
    const std::optional<MemoryRange> &getStorage();

    py::object array;
    uint64_t address;
    unsigned argument;
    unsigned elementBytes;
    int device;
    bool leavesItsSlice;
    bool wasAsked = false;
    std::optional<MemoryRange> storage;
  };

  MemoryRange getReach(unsigned argument, const Arguments &arguments);

  /// In the order of their arguments.
  llvm::SmallVector<Pointer, 16> pointers;
};

} // namespace quartile::python

#endif // QUARTILE_PYTHON_RUNTIME_POINTERS_H
