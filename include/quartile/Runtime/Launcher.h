//===- Launcher.h - Launch a kernel by its manifest -------------*- C++ -*-===//

#ifndef QUARTILE_RUNTIME_LAUNCHER_H
#define QUARTILE_RUNTIME_LAUNCHER_H

#include "quartile/Runtime/Device.h"

#include "llvm/ADT/SmallVector.h"

#include <atomic>
#include <mutex>

namespace quartile {

/// One launch's grid, and its values for a manifest's arguments.
struct Arguments {
  /// An address, a sign-extended integer or the bits of a float.
  llvm::SmallVector<int64_t, 48> values;
  llvm::SmallVector<MemoryRange, 48> ranges;
  /// No extent is negative.
  GridSize grid = {1, 1, 1};

  void add(int64_t value) {
    values.push_back(value);
    ranges.emplace_back();
  }
  void add(int64_t value, const MemoryRange &range) {
    values.push_back(value);
    ranges.emplace_back(range);
  }
};

/// The assumptions of a kernel that a launch's arguments break.
struct FailedGuards {
  bool needsNoTma = false;
  bool needsMayAlias = false;

  explicit operator bool() const { return needsNoTma || needsMayAlias; }
};

/// The options of a variant that would use the GPU better.
struct Advice {
  bool persistent = false;
  unsigned splits = 1;
  unsigned residents = 1;

  explicit operator bool() const {
    return persistent || splits > 1 || residents > 1;
  }
};

/// One compiled kernel on one device.
class Launcher {
public:
  explicit Launcher(Manifest manifest);

  const Manifest &getManifest() const { return manifest; }

  /// Needs no device.
  FailedGuards checkGuards(const Arguments &arguments) const;

  /// Needs no device, only the number of its SMs.
  Advice advise(const Arguments &arguments, unsigned multiprocessors) const;

  /// Why no device can launch `grid`, or nothing.
  [[nodiscard]] DeviceError checkGrid(const GridSize &grid) const;

  /// A persistent kernel starts at most `count` clusters, which is positive.
  /// Tests use it to give each cluster several programs of a small grid.
  void limitClusters(unsigned count) { mostClusters = count; }

  /// For a kernel whose programs wait for each other.
  void makeCooperative() { isCooperative = true; }

  bool isLoaded() const { return loaded; }
  /// Does nothing if the kernel is loaded. `device` must outlive the launcher.
  [[nodiscard]] DeviceError load(Device &device, llvm::StringRef image);

  /// Requires a loaded kernel, and arguments that pass the checks.
  [[nodiscard]] DeviceError launch(const Arguments &arguments, void *stream,
                                   uint64_t seed);

private:
  /// The last encoding of a recipe. Weights keep theirs from launch to launch.
  struct CachedMap {
    EncodedTensorMap encoded;
    TensorMapFields fields;
  };

  DeviceError encodeTensorMaps(const Arguments &arguments,
                               llvm::MutableArrayRef<EncodedTensorMap> maps);
  /// How many clusters a persistent kernel starts.
  int64_t countClusters(int64_t programs) const;

  const Manifest manifest;
  std::mutex mutex;
  std::atomic<bool> loaded = false;
  Device *device = nullptr;
  std::unique_ptr<DeviceKernel> kernel;
  std::vector<CachedMap> cachedMaps;
  unsigned mostClusters = UINT32_MAX;
  bool isCooperative = false;
};

} // namespace quartile

#endif // QUARTILE_RUNTIME_LAUNCHER_H
