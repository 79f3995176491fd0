//===- CudaDriver.cpp - Load libcuda at run time --------------------------===//

#include "CudaDriver.h"

#include "llvm/Support/FormatVariadic.h"

#include <dlfcn.h>

using namespace quartile;
using namespace quartile::cuda;

static DeviceError start(Driver &driver) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return std::string("cannot load the NVIDIA driver: ") + dlerror();

  const char *missing = nullptr;
  auto bind = [&]<typename Pointer>(Pointer &function, const char *name) {
    function = reinterpret_cast<Pointer>(dlsym(library, name));
    if (!function)
      missing = name;
  };
  bind(driver.init, "cuInit");
  bind(driver.getErrorName, "cuGetErrorName");
  bind(driver.getErrorString, "cuGetErrorString");
  bind(driver.driverGetVersion, "cuDriverGetVersion");
  bind(driver.deviceGetCount, "cuDeviceGetCount");
  bind(driver.deviceGet, "cuDeviceGet");
  bind(driver.deviceGetName, "cuDeviceGetName");
  bind(driver.deviceGetAttribute, "cuDeviceGetAttribute");
  bind(driver.devicePrimaryCtxRetain, "cuDevicePrimaryCtxRetain");
  bind(driver.ctxGetCurrent, "cuCtxGetCurrent");
  bind(driver.ctxSetCurrent, "cuCtxSetCurrent");
  bind(driver.ctxGetDevice, "cuCtxGetDevice");
  bind(driver.threadExchangeStreamCaptureMode,
       "cuThreadExchangeStreamCaptureMode");
  bind(driver.moduleLoadData, "cuModuleLoadData");
  bind(driver.moduleGetFunction, "cuModuleGetFunction");
  bind(driver.funcSetAttribute, "cuFuncSetAttribute");
  bind(driver.occupancyMaxActiveBlocks,
       "cuOccupancyMaxActiveBlocksPerMultiprocessor");
  bind(driver.occupancyMaxActiveClusters, "cuOccupancyMaxActiveClusters");
  bind(driver.launchKernelEx, "cuLaunchKernelEx");
  bind(driver.tensorMapEncodeTiled, "cuTensorMapEncodeTiled");
  if (missing)
    return std::string("the NVIDIA driver is too old: it lacks ") + missing;
  bind(driver.pointerGetAttributes, "cuPointerGetAttributes");
  bind(driver.memPoolCreate, "cuMemPoolCreate");
  bind(driver.memPoolSetAttribute, "cuMemPoolSetAttribute");
  bind(driver.memAllocFromPoolAsync, "cuMemAllocFromPoolAsync");
  bind(driver.memFreeAsync, "cuMemFreeAsync");
  return driver.check(driver.init(0), "start the NVIDIA driver");
}

llvm::Expected<const Driver &> Driver::get() {
  static Driver driver;
  static const DeviceError error = start(driver);
  if (error)
    return llvm::createStringError(*error);
  return driver;
}

DeviceError Driver::check(Result result, const char *action) const {
  if (result == 0)
    return std::nullopt;
  const char *name = nullptr;
  const char *reason = nullptr;
  if (getErrorName(result, &name) != 0 || getErrorString(result, &reason) != 0)
    return llvm::formatv("cannot {0}: CUDA error {1}", action, result).str();
  return llvm::formatv("cannot {0}: {1} ({2})", action, reason, name).str();
}
