//===- Torch.h - What a launch owes to PyTorch ------------------*- C++ -*-===//
//
// A launch goes around PyTorch's dispatcher, and so must do some of its work.
// None of this links to PyTorch, or imports it before a tensor has been seen.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_PYTHON_RUNTIME_TORCH_H
#define QUARTILE_PYTHON_RUNTIME_TORCH_H

#include "Array.h"

namespace quartile::python {

bool isTorchTensor(py::handle object);

/// Throws unless the values of `tensor` are what `array` finds in memory.
void requireValuesInMemory(py::handle tensor, const Array &array);

/// Whether a call of the library must go through PyTorch's dispatcher, and
/// those of its tensors that autograd may follow. PyTorch must have been
/// imported.
std::pair<bool, py::list> inspectCall(const py::tuple &positional,
                                      const py::dict &keywords);

/// The PyTorch tensors among one launch's arguments.
class TorchTensors {
public:
  /// Checks a tensor and keeps it. Ignores any other kind of array.
  void add(unsigned argument, py::handle object, const Array &array);

  /// Throws if PyTorch is recording a graph, which would lack the launch.
  /// Otherwise tells autograd that the arguments in `written` change.
  void announceLaunch(llvm::ArrayRef<unsigned> written) const;

private:
  llvm::SmallVector<std::pair<unsigned, py::object>, 8> tensors;
};

} // namespace quartile::python

#endif // QUARTILE_PYTHON_RUNTIME_TORCH_H
