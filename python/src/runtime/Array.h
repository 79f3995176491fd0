//===- Array.h - Where a Python array's elements are ------------*- C++ -*-===//

#ifndef QUARTILE_PYTHON_RUNTIME_ARRAY_H
#define QUARTILE_PYTHON_RUNTIME_ARRAY_H

#include "DLPack.h"
#include "Support.h"

#include "quartile/Runtime/Device.h"

#include "llvm/ADT/SmallVector.h"

namespace quartile::python {

enum class DType : uint16_t {
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Float8E4M3FN,
  Float8E5M2,
  Float8E8M0FNU,
  /// A byte that holds two FP4 values.
  Float4Pair,
  /// One packed FP4 value. Kernels see this type; no array has it.
  Float4,
};

/// The name that NumPy, or else PyTorch, has for the type.
llvm::StringRef getName(DType dtype);
unsigned getBits(DType dtype);
std::optional<DType> parseDType(llvm::StringRef name);

using Extents = llvm::SmallVector<int64_t, 6>;

/// The bytes that a strided array at `address` spans, as far as addresses go.
MemoryRange getSpan(uint64_t address, unsigned elementBytes,
                    llvm::ArrayRef<int64_t> shape,
                    llvm::ArrayRef<int64_t> strides);

/// Which stream an array's library currently works on.
struct StreamSource {
  /// Asked only once in a launch, so preferred to `stream`.
  const dlpack::ExchangeApi *api = nullptr;
  void *stream = nullptr;
  int device = 0;

  void *get() const;
};

struct Array {
  static constexpr int host = -1;

  /// Nothing if `object` is not an array. Throws if it is one that no kernel
  /// can take. The array is ready on the stream of `consumer`, if there is one,
  /// and else on that of its own library.
  static std::optional<Array> read(py::handle object,
                                   const StreamSource *consumer = nullptr);

  unsigned getElementBytes() const { return getBits(dtype) / 8; }
  MemoryRange getRange() const;

  uint64_t address = 0;
  DType dtype = DType::UInt8;
  /// A CUDA ordinal, or `host`.
  int device = host;
  bool readOnly = false;
  Extents shape;
  /// In elements.
  Extents strides;
  StreamSource streamSource;
  /// What keeps `address` valid, where the array object itself does not.
  py::object owner;
};

} // namespace quartile::python

#endif // QUARTILE_PYTHON_RUNTIME_ARRAY_H
