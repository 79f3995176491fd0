// A libcuda that runs nothing, by default for an H100. Its memory is the
// host's. With IDLE_DRIVER_FAULTS set, a launch spoils the context, as a fault
// does. Before Hopper, it refuses tensor maps and the attributes of a launch.

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { Success, InvalidValue, InvalidContext = 201, IllegalAddress = 700 };
enum { NoBinaryForGpu = 209, NotSupported = 801 };
enum { Major = 75, Minor = 76, SharedBytes = 97 };
enum { AttributeCountOffset = 48 };

// A test may set these, before the driver is first used.
int version = 13000, major = 9, minor = 0, sharedKiB = 227;
int refusesCubins = 0;
size_t allocationBytes =
    0; // Allocations have this size, and are aligned to it.
void (*onLoad)(const void *image);
void (*onLaunch)(const void *config, void **parameters);

static int primaryContext;
static _Thread_local void *current;
static int fault;

static int status(void) { return current ? fault : InvalidContext; }
static int sinceHopper(void) { return major < 9 ? NotSupported : status(); }
static int give(int *to, int value) { return *to = value, Success; }

int cuInit(unsigned flags) { return flags ? InvalidValue : Success; }
int cuDriverGetVersion(int *to) { return give(to, version); }
int cuDeviceGetCount(int *count) { return give(count, 1); }
int cuDeviceGet(int *device, int ordinal) { return give(device, ordinal); }
int cuCtxGetDevice(int *device) { return give(device, 0); }
int cuDeviceGetAttribute(int *value, int attribute) {
  return give(value, attribute == Major         ? major
                     : attribute == Minor       ? minor
                     : attribute == SharedBytes ? sharedKiB * 1024
                                                : 132);
}
int cuDeviceGetName(char *name) { return strcpy(name, "Idle GPU"), Success; }
int cuGetErrorName(int error, const char **name) {
  *name = error == IllegalAddress ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "other";
  return Success;
}
int cuGetErrorString(int error, const char **text) {
  return cuGetErrorName(error, text);
}

int cuDevicePrimaryCtxRetain(void **context) {
  return *context = &primaryContext, Success;
}
int cuCtxGetCurrent(void **context) { return *context = current, Success; }
int cuCtxSetCurrent(void *context) {
  current = context;
  return context && context != &primaryContext ? InvalidContext : Success;
}
int cuCtxSynchronize(void) { return status(); }

int cuMemAlloc_v2(void **address, size_t size) {
  return status() ? status() : posix_memalign(address, 256, size);
}
int cuMemFree_v2(void *address) { return free(address), status(); }
int cuPointerGetAttributes(unsigned count, const int *attributes,
                           uint64_t **values, uint64_t address) {
  for (unsigned i = 0; i < count; ++i)
    *values[i] = attributes[i] == 11   ? address & -allocationBytes
                 : attributes[i] == 12 ? allocationBytes
                                       : 0;
  return Success;
}
int cuMemcpyHtoD_v2(void *to, const void *from, size_t size) {
  return memcpy(to, from, size), status();
}
int cuMemcpyDtoH_v2(void *to, const void *from, size_t size) {
  return memcpy(to, from, size), status();
}

int cuThreadExchangeStreamCaptureMode(void) { return Success; }
int cuModuleLoadData(void **module, const void *image) {
  if (onLoad)
    onLoad(image);
  if (refusesCubins && *(const char *)image == 0x7F)
    return NoBinaryForGpu;
  return *module = NULL, status();
}
int cuModuleUnload(void) { return status(); }
int cuModuleGetFunction(void) { return status(); }
int cuFuncSetAttribute(void *function, int attribute, int bytes) {
  (void)function, (void)attribute;
  return bytes > sharedKiB * 1024 ? InvalidValue : status();
}
int cuOccupancyMaxActiveBlocksPerMultiprocessor(void) { return status(); }
int cuOccupancyMaxActiveClusters(void) { return sinceHopper(); }
int cuTensorMapEncodeTiled(void *map) {
  return memset(map, 0xFF, 128), sinceHopper();
}
int cuLaunchKernelEx(const void *config, void *function, void **parameters) {
  int hasAttributes = *(int *)((char *)config + AttributeCountOffset);
  int before = hasAttributes ? sinceHopper() : status();
  (void)function;
  if (onLaunch)
    onLaunch(config, parameters);
  if (getenv("IDLE_DRIVER_FAULTS"))
    fault = IllegalAddress;
  return before;
}
