//===- CudaDriver.h - The part of libcuda that we call ----------*- C++ -*-===//

#ifndef QUARTILE_LIB_RUNTIME_CUDADRIVER_H
#define QUARTILE_LIB_RUNTIME_CUDADRIVER_H

#include "quartile/Runtime/Device.h"

namespace quartile::cuda {

using Result = int;
using Context = struct OpaqueContext *;
using Module = struct OpaqueModule *;
using Function = struct OpaqueFunction *;
using Pool = struct OpaquePool *;

enum DeviceAttribute : int {
  MultiprocessorCount = 16,
  ComputeCapabilityMajor = 75,
  ComputeCapabilityMinor = 76,
  MaxSharedBytesPerBlock = 97,
};

enum FunctionAttribute : int { MaxDynamicSharedBytes = 8 };
enum PointerAttribute : int { RangeStart = 11, RangeSize = 12 };
enum PoolAttribute : int { ReleaseThreshold = 4 };
enum CaptureMode : int { RelaxedCapture = 2 };

/// `CUlaunchAttribute`.
struct LaunchAttribute {
  enum Id : int {
    Cooperative = 2,
    ClusterDimension = 4,
    ProgrammaticStreamSerialization = 6
  };

  Id id;
  alignas(8) std::array<unsigned, 16> value;
};

/// `CUlaunchConfig`.
struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned sharedBytes;
  void *stream;
  const LaunchAttribute *attributes;
  unsigned attributeCount;
};

/// `CUmemPoolProps`, for memory on a device that no other process sees.
struct PoolProperties {
  int allocationType = 1;
  int handleTypes = 0;
  int locationType = 1;
  int device = 0;
  std::array<uint64_t, 9> unused = {};
};

struct Driver {
  /// The started driver, or why there is none.
  static llvm::Expected<const Driver &> get();

  /// Nothing on success, else "cannot <action>: <the driver's reason>".
  [[nodiscard]] DeviceError check(Result result, const char *action) const;

  Result (*init)(unsigned flags);
  Result (*getErrorName)(Result, const char **);
  Result (*getErrorString)(Result, const char **);
  Result (*driverGetVersion)(int *);
  Result (*deviceGetCount)(int *);
  Result (*deviceGet)(int *device, int ordinal);
  Result (*deviceGetName)(char *, int size, int device);
  Result (*deviceGetAttribute)(int *, DeviceAttribute, int device);
  Result (*devicePrimaryCtxRetain)(Context *, int device);
  Result (*ctxGetCurrent)(Context *);
  Result (*ctxSetCurrent)(Context);
  Result (*ctxGetDevice)(int *);
  Result (*threadExchangeStreamCaptureMode)(CaptureMode *);
  Result (*moduleLoadData)(Module *, const void *image);
  Result (*moduleGetFunction)(Function *, Module, const char *name);
  Result (*funcSetAttribute)(Function, FunctionAttribute, int value);
  Result (*occupancyMaxActiveBlocks)(int *perMultiprocessor, Function,
                                     int threads, size_t sharedBytes);
  Result (*occupancyMaxActiveClusters)(int *, Function, const LaunchConfig *);
  Result (*launchKernelEx)(const LaunchConfig *, Function,
                           void *const *parameters, void **extra);
  Result (*tensorMapEncodeTiled)(EncodedTensorMap *, int type, uint32_t rank,
                                 uint64_t address, const uint64_t *extents,
                                 const uint64_t *strides, const uint32_t *box,
                                 const uint32_t *steps, int interleave,
                                 int swizzle, int l2Promotion, int fill);
  /// May be null: a launch is right without it, if slower.
  Result (*pointerGetAttributes)(unsigned count, const PointerAttribute *,
                                 void **values, uint64_t address);
  /// May be null: only stream-K needs these.
  Result (*memPoolCreate)(Pool *, const PoolProperties *);
  Result (*memPoolSetAttribute)(Pool, PoolAttribute, void *value);
  Result (*memAllocFromPoolAsync)(uint64_t *address, size_t bytes, Pool,
                                  void *stream);
  Result (*memFreeAsync)(uint64_t address, void *stream);
};

} // namespace quartile::cuda

#endif // QUARTILE_LIB_RUNTIME_CUDADRIVER_H
