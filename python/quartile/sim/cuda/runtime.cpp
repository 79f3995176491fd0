//===- runtime.cpp - CUDA's libraries, for host code under simulation -----===//
//
// This is linked with a user's host code in place of the CUDA runtime and
// driver. Device memory is host memory, and every stream is synchronous. What
// needs the simulator goes to _host.py.
//
// Everything reports success, since host code often exits on a failure. Python
// raises the first error once the host code has returned.
//
//===----------------------------------------------------------------------===//

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cmath>
#include <cstring>
#include <map>
#include <vector>

namespace {

struct Simulator {
  /// `sizes` are the grid, the block, and the cluster or zeros.
  void (*launch)(const char *entry, const unsigned *sizes, size_t sharedBytes,
                 void **arguments);
  void *(*allocate)(size_t bytes);
  void (*release)(void *address);
  void (*encode)(void *map, int type, unsigned rank, void *address,
                 const cuuint64_t *extents, const cuuint64_t *strides,
                 const cuuint32_t *box, int swizzle, int isPlain);
  int (*countClusters)(const char *entry, unsigned threads,
                       unsigned clusterSize, size_t sharedBytes);
  int multiprocessors;
  int architecture;
  int sharedBytes;
} simulator;

struct Configuration {
  dim3 grid, block;
  size_t sharedBytes;
};
thread_local std::vector<Configuration> configurations;

/// The name in the PTX of each kernel's stub. Stubs register before main.
std::map<const void *, const char *> &getEntries() {
  static std::map<const void *, const char *> entries;
  return entries;
}

cudaError_t launch(const void *stub, dim3 grid, dim3 block, dim3 cluster,
                   size_t sharedBytes, void **arguments) {
  unsigned sizes[] = {grid.x,  grid.y,    grid.z,    block.x,  block.y,
                      block.z, cluster.x, cluster.y, cluster.z};
  simulator.launch(getEntries()[stub], sizes, sharedBytes, arguments);
  return cudaSuccess;
}

dim3 findCluster(const cudaLaunchConfig_t &config) {
  for (unsigned i = 0; i < config.numAttrs; ++i) {
    const auto &extents = config.attrs[i].val.clusterDim;
    if (config.attrs[i].id == cudaLaunchAttributeClusterDimension)
      return {extents.x, extents.y, extents.z};
  }
  return {0, 0, 0};
}

unsigned getVolume(dim3 extents) { return extents.x * extents.y * extents.z; }

template <typename T, typename Value>
cudaError_t give(T *result, Value value) {
  *result = value;
  return cudaSuccess;
}

} // namespace

extern "C" {

void quartileConnect(const Simulator *given) { simulator = *given; }

// What nvcc's own code calls.

void **__cudaRegisterFatBinary(void *) { return nullptr; }
void __cudaRegisterFatBinaryEnd(void **) {}
void __cudaUnregisterFatBinary(void **) {}
char __cudaInitModule(void **) { return 1; }
void __cudaRegisterVar(void **, char *, char *, const char *, int, size_t, int,
                       int) {}
void __cudaRegisterFunction(void **, const char *stub, char *,
                            const char *entry, int, uint3 *, uint3 *, dim3 *,
                            dim3 *, int *) {
  getEntries()[stub] = entry;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t sharedBytes,
                                     cudaStream_t) {
  configurations.push_back({grid, block, sharedBytes});
  return 0;
}
cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block,
                                       size_t *sharedBytes, void *) {
  Configuration last = configurations.back();
  configurations.pop_back();
  *grid = last.grid;
  *block = last.block;
  return give(sharedBytes, last.sharedBytes);
}
cudaError_t __cudaGetKernel(const void **kernel, const void *stub) {
  return give(kernel, stub);
}
cudaError_t __cudaLaunchKernel(const void *stub, dim3 grid, dim3 block,
                               void **arguments, size_t sharedBytes,
                               cudaStream_t) {
  return launch(stub, grid, block, {0, 0, 0}, sharedBytes, arguments);
}

// Launches

cudaError_t cudaLaunchKernel(const void *stub, dim3 grid, dim3 block,
                             void **arguments, size_t sharedBytes,
                             cudaStream_t) {
  return launch(stub, grid, block, {0, 0, 0}, sharedBytes, arguments);
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config,
                                const void *stub, void **arguments) {
  return launch(stub, config->gridDim, config->blockDim, findCluster(*config),
                config->dynamicSmemBytes, arguments);
}
cudaError_t cudaFuncSetAttribute(const void *, cudaFuncAttribute, int) {
  return cudaSuccess;
}

cudaError_t cudaFuncSetCacheConfig(const void *, cudaFuncCache) {
  return cudaSuccess;
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    int *count, const void *stub, int threads, size_t sharedBytes, unsigned) {
  return give(count, simulator.countClusters(getEntries()[stub], threads, 1,
                                             sharedBytes) /
                         simulator.multiprocessors);
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *count,
                                                          const void *stub,
                                                          int threads,
                                                          size_t sharedBytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
      count, stub, threads, sharedBytes, 0);
}
cudaError_t cudaOccupancyMaxActiveClusters(int *count, const void *stub,
                                           const cudaLaunchConfig_t *config) {
  return give(count, simulator.countClusters(getEntries()[stub],
                                             getVolume(config->blockDim),
                                             getVolume(findCluster(*config)),
                                             config->dynamicSmemBytes));
}

// Memory

cudaError_t cudaMalloc(void **address, size_t bytes) {
  *address = simulator.allocate(bytes);
  return *address ? cudaSuccess : cudaErrorMemoryAllocation;
}
cudaError_t cudaMallocManaged(void **address, size_t bytes, unsigned) {
  return cudaMalloc(address, bytes);
}
cudaError_t cudaMallocHost(void **address, size_t bytes) {
  return cudaMalloc(address, bytes);
}
cudaError_t cudaHostAlloc(void **address, size_t bytes, unsigned) {
  return cudaMalloc(address, bytes);
}
cudaError_t cudaMallocAsync(void **address, size_t bytes, cudaStream_t) {
  return cudaMalloc(address, bytes);
}
cudaError_t cudaFree(void *address) {
  simulator.release(address);
  return cudaSuccess;
}
cudaError_t cudaFreeHost(void *address) { return cudaFree(address); }
cudaError_t cudaFreeAsync(void *address, cudaStream_t) {
  return cudaFree(address);
}
cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes,
                       cudaMemcpyKind) {
  std::memmove(to, from, bytes);
  return cudaSuccess;
}
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t) {
  return cudaMemcpy(to, from, bytes, kind);
}
cudaError_t cudaMemset(void *to, int byte, size_t bytes) {
  std::memset(to, byte, bytes);
  return cudaSuccess;
}
cudaError_t cudaMemsetAsync(void *to, int byte, size_t bytes, cudaStream_t) {
  return cudaMemset(to, byte, bytes);
}

// Tensor maps

CUresult cuTensorMapEncodeTiled(
    CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
    const cuuint64_t *extents, const cuuint64_t *strides, const cuuint32_t *box,
    const cuuint32_t *steps, CUtensorMapInterleave interleave,
    CUtensorMapSwizzle swizzle, CUtensorMapL2promotion,
    CUtensorMapFloatOOBfill fill) {
  bool isPlain = !interleave && !fill;
  for (unsigned axis = 0; axis < rank && axis < 5; ++axis)
    isPlain &= steps[axis] == 1;
  simulator.encode(map, type, rank, address, extents, strides, box, swizzle,
                   isPlain);
  return CUDA_SUCCESS;
}
cudaError_t
cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned,
                                 unsigned long long,
                                 cudaDriverEntryPointQueryResult *status) {
  bool isKnown = std::strcmp(name, "cuTensorMapEncodeTiled") == 0;
  if (status)
    *status = isKnown ? cudaDriverEntryPointSuccess
                      : cudaDriverEntryPointSymbolNotFound;
  return give(function, isKnown ? (void *)cuTensorMapEncodeTiled : nullptr);
}
#if CUDART_VERSION < 13000
cudaError_t cudaGetDriverEntryPoint(const char *name, void **function,
                                    unsigned long long flags,
                                    cudaDriverEntryPointQueryResult *status) {
  return cudaGetDriverEntryPointByVersion(name, function, 0, flags, status);
}
#endif

// The device, streams, events and errors

cudaError_t cudaGetDevice(int *device) { return give(device, 0); }
cudaError_t cudaSetDevice(int) { return cudaSuccess; }
cudaError_t cudaGetDeviceCount(int *count) { return give(count, 1); }
cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int) {
  switch (attribute) {
  case cudaDevAttrMultiProcessorCount:
    return give(value, simulator.multiprocessors);
  case cudaDevAttrComputeCapabilityMajor:
    return give(value, simulator.architecture / 10);
  case cudaDevAttrComputeCapabilityMinor:
    return give(value, simulator.architecture % 10);
  case cudaDevAttrMaxSharedMemoryPerBlockOptin:
    return give(value, simulator.sharedBytes);
  case cudaDevAttrMaxThreadsPerBlock:
    return give(value, 1024);
  case cudaDevAttrWarpSize:
    return give(value, 32);
  default:
    return cudaErrorInvalidValue;
  }
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int) {
  *properties = {};
  std::strcpy(properties->name, "Quartile's simulator");
  properties->multiProcessorCount = simulator.multiprocessors;
  properties->major = simulator.architecture / 10;
  properties->minor = simulator.architecture % 10;
  properties->sharedMemPerBlockOptin = simulator.sharedBytes;
  properties->maxThreadsPerBlock = 1024;
  return give(&properties->warpSize, 32);
}
cudaError_t cudaStreamCreate(cudaStream_t *stream) {
  return give(stream, nullptr);
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned) {
  return give(stream, nullptr);
}
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) {
  return cudaSuccess;
}
cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
cudaError_t cudaDeviceReset() { return cudaSuccess; }
cudaError_t cudaEventCreate(cudaEvent_t *event) { return give(event, nullptr); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) {
  return give(event, nullptr);
}
cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
/// Nothing has been measured, and the host code would print a number as if it
/// had.
cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t,
                                 cudaEvent_t) {
  return give(milliseconds, NAN);
}
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaPeekAtLastError() { return cudaSuccess; }
const char *cudaGetErrorString(cudaError_t error) {
  return error ? "not supported by the simulator" : "no error";
}
const char *cudaGetErrorName(cudaError_t error) {
  return cudaGetErrorString(error);
}
CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult error, const char **text) {
  *text = cudaGetErrorString(error ? cudaErrorUnknown : cudaSuccess);
  return CUDA_SUCCESS;
}

} // extern "C"
