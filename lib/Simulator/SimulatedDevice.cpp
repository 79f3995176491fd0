//===- SimulatedDevice.cpp - The simulator as a device --------------------===//

#include "quartile/Simulator/SimulatedDevice.h"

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

class SimulatedKernel : public DeviceKernel {
public:
  SimulatedKernel(Kernel kernel, const Manifest &manifest,
                  const Configure &configure)
      : kernel(std::move(kernel)), configure(configure) {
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
    configure(options);
    return toDeviceError(kernel.launch(options));
  }

private:
  Kernel kernel;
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
