//===- DLPack.h - The structures of DLPack 1.x that we read -----*- C++ -*-===//

#ifndef QUARTILE_PYTHON_RUNTIME_DLPACK_H
#define QUARTILE_PYTHON_RUNTIME_DLPACK_H

#include <cstdint>

namespace quartile::python::dlpack {

enum DeviceType : int32_t { Cpu = 1, Cuda = 2, CudaHost = 3, CudaManaged = 13 };

enum TypeCode : uint8_t {
  Int = 0,
  UInt = 1,
  Float = 2,
  BFloat = 4,
  Bool = 6,
  Float8E4M3FN = 10,
  Float8E5M2 = 12,
  Float8E8M0FNU = 14,
  Float4E2M1FN = 17,
};

struct Version {
  uint32_t major;
  uint32_t minor;
};

/// A "dltensor" capsule points to one.
struct Tensor {
  void *data;
  DeviceType deviceType;
  int32_t deviceId;
  int32_t rank;
  TypeCode typeCode;
  uint8_t bits;
  uint16_t lanes;
  const int64_t *shape;
  /// In elements; null means row-major.
  const int64_t *strides;
  uint64_t byteOffset;
};

/// A "dltensor_versioned" capsule points to one.
struct VersionedTensor {
  static constexpr uint64_t readOnlyFlag = 1;

  Version version;
  void *manager;
  void (*deleter)(VersionedTensor *);
  uint64_t flags;
  Tensor tensor;
};

/// What a type offers as `__dlpack_c_exchange_api__`. The functions return 0,
/// or set a Python exception.
struct ExchangeApi {
  Version version;
  const ExchangeApi *olderVersion;
  void *allocate;
  void *exportOwning;
  void *importOwning;
  /// May be null. The result is valid until Python code next runs.
  int (*borrow)(void *object, Tensor *result);
  int (*getCurrentStream)(DeviceType type, int32_t id, void **stream);
};

} // namespace quartile::python::dlpack

#endif // QUARTILE_PYTHON_RUNTIME_DLPACK_H
