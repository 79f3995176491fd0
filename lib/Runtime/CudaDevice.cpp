//===- CudaDevice.cpp - GPUs, through the CUDA driver ---------------------===//
//
// A launch never synchronises, and takes scratch memory in the order of its
// stream, so it can be captured in a graph. Modules are never unloaded, since
// such a graph may refer to them for as long as the process lives.
//
//===----------------------------------------------------------------------===//

#include "quartile/Runtime/CudaDevice.h"

#include "CudaDriver.h"

#include "llvm/Support/MathExtras.h"

#include <mutex>

using namespace quartile;
using namespace quartile::cuda;

namespace {

/// Makes a context current for its lifetime. If that fails, so does the call
/// that needed it.
class ContextScope {
public:
  ContextScope(const Driver &driver, Context context) : driver(driver) {
    driver.ctxGetCurrent(&previous);
    changed = previous != context;
    if (changed)
      driver.ctxSetCurrent(context);
  }
  ContextScope(const ContextScope &) = delete;
  ContextScope &operator=(const ContextScope &) = delete;
  ~ContextScope() {
    if (changed)
      driver.ctxSetCurrent(previous);
  }

private:
  const Driver &driver;
  Context previous = nullptr;
  bool changed = false;
};

/// Allows calls that the driver would refuse while any thread captures a graph.
class RelaxedScope {
public:
  explicit RelaxedScope(const Driver &driver) : driver(driver) { exchange(); }
  RelaxedScope(const RelaxedScope &) = delete;
  RelaxedScope &operator=(const RelaxedScope &) = delete;
  ~RelaxedScope() { exchange(); }

private:
  void exchange() { driver.threadExchangeStreamCaptureMode(&mode); }

  const Driver &driver;
  CaptureMode mode = RelaxedCapture;
};

class CudaKernel final : public DeviceKernel {
public:
  CudaKernel(const Driver &driver, Context context, Function function,
             Pool pool, const Manifest &manifest)
      : driver(driver), context(context), function(function), pool(pool),
        threads(manifest.threads), sharedBytes(manifest.sharedBytes) {
    auto [x, y, z] = manifest.cluster;
    if (x * y * z > 1)
      attributes.push_back({LaunchAttribute::ClusterDimension, {x, y, z}});
    if (manifest.isPersistent)
      residentClusters = countResidentClusters(manifest);
    if (manifest.isDependentLaunch)
      attributes.push_back(
          {LaunchAttribute::ProgrammaticStreamSerialization, {1}});
  }

  unsigned getResidentClusters() const override { return residentClusters; }

  DeviceError launch(const LaunchRequest &request) override {
    ContextScope scope(driver, context);
    LaunchConfig config = configure(request.grid, request.stream);
    llvm::SmallVector<LaunchAttribute, 3> extended;
    if (request.isCooperative) {
      extended.assign(attributes.begin(), attributes.end());
      extended.push_back({LaunchAttribute::Cooperative, {1}});
      config.attributes = extended.data();
      config.attributeCount = extended.size();
    }
    if (!request.scratchBytes)
      return start(config, request.parameters);

    RelaxedScope relaxed(driver);
    uint64_t scratch = 0;
    if (DeviceError error = driver.check(
            driver.memAllocFromPoolAsync(&scratch, request.scratchBytes, pool,
                                         request.stream),
            "allocate the kernel's scratch memory"))
      return error;
    llvm::SmallVector<void *, 64> parameters(request.parameters);
    parameters.push_back(&scratch);
    DeviceError started = start(config, parameters);
    DeviceError freed = driver.check(
        driver.memFreeAsync(scratch, request.stream), "free scratch memory");
    return started ? started : freed;
  }

private:
  DeviceError start(const LaunchConfig &config,
                    llvm::ArrayRef<void *> parameters) const {
    return driver.check(driver.launchKernelEx(&config, function,
                                              parameters.data(),
                                              /*extra=*/nullptr),
                        "launch the kernel");
  }

  LaunchConfig configure(std::array<unsigned, 3> grid, void *stream) const {
    return {.grid = grid,
            .block = {threads, 1, 1},
            .sharedBytes = sharedBytes,
            .stream = stream,
            .attributes = attributes.data(),
            .attributeCount = static_cast<unsigned>(attributes.size())};
  }

  /// Any count gives the right result, so where the driver gives none, one CTA
  /// for each SM will do.
  unsigned countResidentClusters(const Manifest &manifest) const {
    int device = 0, multiprocessors = 0, count = 0;
    driver.ctxGetDevice(&device);
    driver.deviceGetAttribute(&multiprocessors, MultiprocessorCount, device);
    if (manifest.getClusterSize() > 1) {
      LaunchConfig config = configure(manifest.cluster, nullptr);
      driver.occupancyMaxActiveClusters(&count, function, &config);
    } else {
      driver.occupancyMaxActiveBlocks(&count, function,
                                      static_cast<int>(threads), sharedBytes);
      count *= multiprocessors;
    }
    if (count > 0)
      return count;
    return std::max(1u, multiprocessors / manifest.getClusterSize());
  }

  const Driver &driver;
  Context context;
  Function function;
  Pool pool;
  unsigned residentClusters = 1;
  unsigned threads;
  unsigned sharedBytes;
  std::vector<LaunchAttribute> attributes;
};

class CudaDevice final : public Device {
public:
  CudaDevice(const Driver &driver, Context context)
      : driver(driver), context(context) {}

  DeviceError load(llvm::StringRef image, const Manifest &manifest,
                   std::unique_ptr<DeviceKernel> &kernel) override;
  DeviceError encode(const TensorMapFields &fields,
                     EncodedTensorMap &map) override;

private:
  /// Makes `pool`, unless it exists.
  DeviceError preparePool();

  const Driver &driver;
  Context context;
  std::mutex poolMutex;
  Pool pool = nullptr;
};

} // namespace

DeviceError CudaDevice::preparePool() {
  if (pool)
    return std::nullopt;
  if (!driver.memPoolCreate)
    return "the NVIDIA driver is too old for stream-K";
  PoolProperties properties;
  driver.ctxGetDevice(&properties.device);
  if (DeviceError error = driver.check(driver.memPoolCreate(&pool, &properties),
                                       "make a pool of scratch memory"))
    return error;
  // The driver's own pool gives its memory back at every synchronisation.
  uint64_t kept = UINT64_MAX;
  return driver.check(driver.memPoolSetAttribute(pool, ReleaseThreshold, &kept),
                      "keep a pool's memory");
}

DeviceError CudaDevice::load(llvm::StringRef image, const Manifest &manifest,
                             std::unique_ptr<DeviceKernel> &kernel) {
  ContextScope scope(driver, context);
  // A kernel's first launch may come in the middle of a graph capture.
  RelaxedScope relaxed(driver);

  Module module = nullptr;
  Function function = nullptr;
  if (DeviceError error = driver.check(
          driver.moduleLoadData(&module, image.data()), "load the kernel"))
    return error;
  if (DeviceError error = driver.check(
          driver.moduleGetFunction(&function, module, manifest.entry.c_str()),
          "find the kernel in its module"))
    return error;
  if (DeviceError error = driver.check(
          driver.funcSetAttribute(function, MaxDynamicSharedBytes,
                                  static_cast<int>(manifest.sharedBytes)),
          "reserve the kernel's shared memory"))
    return error;
  std::scoped_lock lock(poolMutex);
  if (manifest.streamKBytes)
    if (DeviceError error = preparePool())
      return error;
  kernel =
      std::make_unique<CudaKernel>(driver, context, function, pool, manifest);
  return std::nullopt;
}

/// On Blackwell, a map over less than 128 KiB that is not dense can make
/// illegal accesses. NVIDIA's remedy is to clear bit 85, which Hopper ignores.
/// No version of the driver is known to make that needless.
static void remedySmallMap(const TensorMapFields &fields,
                           EncodedTensorMap &map) {
  constexpr uint64_t smallBytes = uint64_t{128} * 1024;
  constexpr unsigned bit = 85;
  uint64_t span = fields.extents[0] * fields.elementBytes >> fields.isPadded;
  for (unsigned axis = 1; axis < fields.rank; ++axis)
    span = llvm::SaturatingMultiplyAdd(fields.extents[axis] - 1,
                                       fields.strides[axis - 1], span);
  if (span < smallBytes)
    map.bytes[bit / 8] &= ~(1u << bit % 8);
}

DeviceError CudaDevice::encode(const TensorMapFields &fields,
                               EncodedTensorMap &map) {
  // Copies do not interpret elements, so an unsigned type of the size serves.
  constexpr int unsignedTypes[] = {/*U8*/ 0, /*U16*/ 1, /*U32*/ 2, /*U64*/ 4};
  constexpr uint32_t steps[TensorMapFields::maxRank] = {1, 1, 1, 1, 1};
  constexpr int promote128Bytes = 2;
  constexpr int paddedFp4 = 14;
  int type = fields.isPadded
                 ? paddedFp4
                 : unsignedTypes[llvm::Log2_32(fields.elementBytes)];
  int swizzle =
      fields.swizzle ? static_cast<int>(llvm::Log2_32(fields.swizzle / 16)) : 0;

  ContextScope scope(driver, context);
  DeviceError error = driver.check(
      driver.tensorMapEncodeTiled(&map, type, fields.rank, fields.address,
                                  fields.extents.data(), fields.strides.data(),
                                  fields.box.data(), steps, /*interleave=*/0,
                                  swizzle, promote128Bytes, /*fill=*/0),
      "encode a tensor map");
  if (!error)
    remedySmallMap(fields, map);
  return error;
}

static Result describe(const Driver &driver, int ordinal, GpuProperties &gpu) {
  int device = 0;
  std::array<char, 256> name = {};
  if (Result result = driver.deviceGet(&device, ordinal))
    return result;
  if (Result result =
          driver.deviceGetName(name.data(), name.size() - 1, device))
    return result;
  gpu.name = name.data();
  for (auto [field, attribute] :
       {std::pair(&gpu.major, ComputeCapabilityMajor),
        std::pair(&gpu.minor, ComputeCapabilityMinor),
        std::pair(&gpu.multiprocessors, MultiprocessorCount),
        std::pair(&gpu.sharedBytes, MaxSharedBytesPerBlock)})
    if (Result result = driver.deviceGetAttribute(field, attribute, device))
      return result;
  return 0;
}

llvm::Expected<CudaSystem> quartile::queryCudaSystem() {
  llvm::Expected<const Driver &> driver = Driver::get();
  if (!driver)
    return driver.takeError();
  CudaSystem system;
  int count = 0;
  Result result = driver->driverGetVersion(&system.driverVersion);
  if (result == 0)
    result = driver->deviceGetCount(&count);
  for (int ordinal = 0; result == 0 && ordinal < count; ++ordinal)
    result = describe(*driver, ordinal, system.gpus.emplace_back());
  if (DeviceError error = driver->check(result, "list the GPUs"))
    return llvm::createStringError(*error);
  return system;
}

int quartile::getCurrentGpu() {
  llvm::Expected<const Driver &> driver = Driver::get();
  if (!driver) {
    llvm::consumeError(driver.takeError());
    return 0;
  }
  int device = 0;
  return driver->ctxGetDevice(&device) == 0 ? device : 0;
}

std::optional<MemoryRange> quartile::findGpuAllocation(uint64_t address) {
  llvm::Expected<const Driver &> driver = Driver::get();
  if (!driver) {
    llvm::consumeError(driver.takeError());
    return std::nullopt;
  }
  uint64_t begin = 0;
  size_t size = 0;
  constexpr std::array attributes = {RangeStart, RangeSize};
  std::array<void *, attributes.size()> values = {&begin, &size};
  if (!driver->pointerGetAttributes ||
      driver->pointerGetAttributes(attributes.size(), attributes.data(),
                                   values.data(), address) != 0 ||
      address - begin >= size)
    return std::nullopt;
  return MemoryRange{begin, begin + size};
}

llvm::Expected<std::unique_ptr<Device>> quartile::openCudaDevice(int ordinal) {
  llvm::Expected<const Driver &> driver = Driver::get();
  if (!driver)
    return driver.takeError();
  int device = 0;
  Context context = nullptr;
  Result result = driver->deviceGet(&device, ordinal);
  if (result == 0)
    result = driver->devicePrimaryCtxRetain(&context, device);
  if (DeviceError error = driver->check(result, "open the GPU"))
    return llvm::createStringError(*error);
  return std::make_unique<CudaDevice>(*driver, context);
}
