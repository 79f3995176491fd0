//===- CudaDevice.h - GPUs, through the CUDA driver -------------*- C++ -*-===//
//
// The driver is loaded on first use, so nothing here needs CUDA to build or
// to start.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_RUNTIME_CUDADEVICE_H
#define QUARTILE_RUNTIME_CUDADEVICE_H

#include "quartile/Runtime/Device.h"

#include "llvm/Support/Error.h"

namespace quartile {

struct GpuProperties {
  std::string name;
  int major = 0;
  int minor = 0;
  int multiprocessors = 0;
  /// The most that one CTA can have.
  int sharedBytes = 0;
};

struct CudaSystem {
  /// 1000 * major + 10 * minor.
  int driverVersion = 0;
  std::vector<GpuProperties> gpus;
};

/// Fails if there is no driver or it cannot start. Creates no context.
llvm::Expected<CudaSystem> queryCudaSystem();

/// The GPU of the calling thread's current context, or 0 if it has none.
int getCurrentGpu();

/// The driver's allocation that holds `address`, if the driver knows of one.
std::optional<MemoryRange> findGpuAllocation(uint64_t address);

/// Runs kernels in the primary context of a GPU, the one that the CUDA runtime
/// uses. The calling thread's current context is left as it was.
llvm::Expected<std::unique_ptr<Device>> openCudaDevice(int ordinal);

} // namespace quartile

#endif // QUARTILE_RUNTIME_CUDADEVICE_H
