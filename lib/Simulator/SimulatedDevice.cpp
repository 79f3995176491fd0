//===- SimulatedDevice.cpp - The simulator as a device --------------------===//

#include "quartile/Simulator/SimulatedDevice.h"

#include "Machine/Grid.h"
#include "quartile/Simulator/TensorMap.h"

#include "llvm/ADT/STLExtras.h"

#include <cstring>

namespace quartile::sim {
namespace {

using Configure = std::function<void(LaunchOptions &)>;

DeviceError toDeviceError(llvm::Error error) {
  if (!error)
    return std::nullopt;
  return llvm::toString(std::move(error));
}

/// Where a persistent kernel's program lies. `MakePersistent` numbers them
/// along bands on axis 0.
Dim3 locateInBands(uint64_t number, Dim3 programs) {
  constexpr unsigned bandWidth = 8;
  uint64_t planeSize = uint64_t(programs[0]) * programs[1];
  uint64_t bandSize = uint64_t(bandWidth) * programs[1];
  uint64_t inPlane = number % planeSize;
  unsigned first = inPlane / bandSize * bandWidth;
  Dim3 id =
      unflatten(inPlane % bandSize,
                {std::min(bandWidth, programs[0] - first), programs[1], 1});
  return {first + id[0], id[1], static_cast<unsigned>(number / planeSize)};
}

class SimulatedKernel : public DeviceKernel {
public:
  SimulatedKernel(Kernel kernel, const Manifest &manifest,
                  const Configure &configure)
      : kernel(std::move(kernel)), isPersistent(manifest.isPersistent),
        configure(configure) {
    common.block = {manifest.threads, 1, 1};
    common.cluster = manifest.cluster;
    common.sharedBytes = manifest.sharedBytes;
    common.isDependent = manifest.isDependentLaunch;
    if (manifest.isPersistent)
      residentClusters = this->kernel.countResidentClusters(common);
  }

  unsigned getResidentClusters() const override { return residentClusters; }

  DeviceError launch(const LaunchRequest &request) override {
    LaunchOptions options = common;
    options.grid = request.grid;
    options.seed = request.seed;
    options.parameters = {request.parameters.data(), request.parameters.size()};
    for (MemoryRange range : request.ranges)
      options.buffers.push_back(
          {range.begin, range.end - range.begin, !range.readOnly});

    // It is filled with NaN, so that a read which comes too early shows. It
    // keeps poison, since the padding of a tile passes through it.
    struct alignas(256) Line {
      std::array<uint8_t, 256> bytes;
    };
    std::vector<Line> scratch(
        llvm::divideCeil(request.scratchBytes, sizeof(Line)));
    std::vector<uint8_t> poison(request.scratchBytes);
    auto address = reinterpret_cast<uint64_t>(scratch.data());
    llvm::SmallVector<const void *, 0> parameters;
    if (request.scratchBytes) {
      for (Line &line : scratch)
        line.bytes.fill(UINT8_MAX);
      parameters.assign(options.parameters);
      parameters.push_back(&address);
      options.parameters = parameters;
      options.buffers.push_back({.address = address,
                                 .size = request.scratchBytes,
                                 .poison = poison.data()});
      options.waitsForEarlierClusters = true;
    }
    configure(options);
    if (options.needsHistory())
      if (llvm::Error error = tellProgramsApart(options, request))
        return toDeviceError(std::move(error));
    return toDeviceError(kernel.launch(options));
  }

private:
  /// Races show only between clusters. If those are to run several programs
  /// each, this first checks a launch that has a cluster for every program.
  llvm::Error tellProgramsApart(LaunchOptions &options,
                                const LaunchRequest &request) const {
    Dim3 programs = options.grid;
    for (auto [count, size] : llvm::zip_equal(programs, *options.cluster))
      count /= size;
    if (!isPersistent) {
      options.locateProgram = [=](uint64_t number) {
        return unflatten(number, programs);
      };
      return llvm::Error::success();
    }
    uint64_t clusters = getVolume(programs);
    for (auto [count, extent] :
         llvm::zip_equal(programs, request.parameters.take_back(3)))
      count = *static_cast<const unsigned *>(extent);
    auto locate = [=](uint64_t number) {
      return locateInBands(number, programs);
    };
    if (clusters == getVolume(programs))
      options.locateProgram = locate;
    if (options.locateProgram || !options.sample.empty())
      return llvm::Error::success();
    LaunchOptions apart = options;
    apart.grid[0] = getVolume(programs) * (*options.cluster)[0];
    apart.locateProgram = locate;
    return kernel.rehearse(apart);
  }

  Kernel kernel;
  bool isPersistent;
  LaunchOptions common;
  unsigned residentClusters = 1;
  const Configure &configure;
};

class SimulatedDevice : public Device {
public:
  explicit SimulatedDevice(Configure configure)
      : configure(std::move(configure)) {}

  DeviceError load(llvm::StringRef image, const Manifest &manifest,
                   std::unique_ptr<DeviceKernel> &kernel) override {
    llvm::Expected<Kernel> loaded = Kernel::load(image, manifest.entry);
    if (!loaded)
      return toDeviceError(loaded.takeError());
    kernel = std::make_unique<SimulatedKernel>(std::move(*loaded), manifest,
                                               configure);
    return std::nullopt;
  }

  DeviceError encode(const TensorMapFields &fields,
                     EncodedTensorMap &encoded) override {
    using enum TensorMap::Element;
    TensorMap map;
    map.address = fields.address;
    map.rank = fields.rank;
    map.element = fields.isPadded            ? PaddedU4
                  : fields.elementBytes == 1 ? U8
                  : fields.elementBytes == 2 ? U16
                  : fields.elementBytes == 4 ? U32
                                             : U64;
    map.extents = fields.extents;
    map.strides = fields.strides;
    map.box = fields.box;
    map.swizzle = TensorMap::encodeSwizzle(fields.swizzle);
    std::memcpy(encoded.bytes.data(), &map, sizeof(map));
    return toDeviceError(map.verify());
  }

private:
  Configure configure;
};

} // namespace

std::unique_ptr<Device> createSimulatedDevice(Configure configure) {
  return std::make_unique<SimulatedDevice>(std::move(configure));
}

} // namespace quartile::sim
