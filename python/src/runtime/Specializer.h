//===- Specializer.h - Split arguments into signature and values *- C++ -*-===//

#ifndef QUARTILE_PYTHON_RUNTIME_SPECIALIZER_H
#define QUARTILE_PYTHON_RUNTIME_SPECIALIZER_H

#include "Pointers.h"
#include "Signature.h"
#include "Torch.h"

#include "quartile/Runtime/Launcher.h"

namespace quartile::python {

struct Parameter {
  /// Interned.
  py::str name;
  bool isConstexpr = false;
  bool specializeOnOne = true;
  /// On the divisibility of an integer, or the alignment of a pointer.
  bool specializeOnAlignment = true;
  /// The type that an annotation gives to a number.
  std::optional<DType> dtype;
  /// What an annotation says that an array or an address points to.
  std::optional<DType> pointee;
};

/// Reads one launch's arguments, in order. What the compiler may rely on goes
/// into `signature`, and what the kernel reads at run time into `arguments`.
class Specializer {
public:
  /// A launch that `compilesOnly` may name a dtype in place of an array.
  explicit Specializer(bool compilesOnly) : compilesOnly(compilesOnly) {}

  void add(const Parameter &parameter, py::handle value);

  TorchTensors torchTensors;
  Signature signature;
  Arguments arguments;
  Pointers pointers;

  /// Where the arrays are, if there are any.
  std::optional<int> device;
  /// The stream of the launch is that of the first array.
  StreamSource streamSource;

private:
  void addValue(py::handle value, unsigned depth);
  /// What Python offers in place of a value of an unknown kind, or None.
  py::object adapt(py::handle value) const;
  void addInteger(py::handle value);
  void addFloat(double value, DType dtype);
  void addPlain(py::handle object, const Array &array);
  void addAddress(py::handle address);
  void addView(py::handle view);
  void addDescriptor(py::handle descriptor);
  void addScaled(py::handle tensor);
  void addGlobalScale(py::handle tensor, llvm::ArrayRef<int64_t> shape);

  void addPointer(const Array &array, DType dtype, unsigned alignment);
  void addScalar(DType dtype, int64_t value, unsigned divisibility);
  void addExtent(int64_t extent, unsigned divisibility);
  void addStrides(llvm::ArrayRef<int64_t> shape,
                  llvm::ArrayRef<int64_t> strides, DType dtype);
  void addAtomStrides(llvm::ArrayRef<int64_t> strides, unsigned divisor,
                      int64_t atomSize);
  void addStrided(const Array &array, llvm::ArrayRef<int64_t> shape,
                  llvm::ArrayRef<int64_t> strides);

  std::optional<Array> findArray(py::handle object);
  Array readArray(py::handle object);
  void notePlace(const Array &array);

  bool compilesOnly;
  const Parameter *current = nullptr;
  const Parameter *firstArray = nullptr;
  llvm::SmallVector<py::object, 4> owners;
};

} // namespace quartile::python

#endif // QUARTILE_PYTHON_RUNTIME_SPECIALIZER_H
