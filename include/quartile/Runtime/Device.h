//===- Device.h - Something that runs compiled kernels ----------*- C++ -*-===//
//
// The launcher speaks to the CUDA driver and to the simulator through this
// interface, so that both see the same parameters, tensor maps and guards.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_RUNTIME_DEVICE_H
#define QUARTILE_RUNTIME_DEVICE_H

#include "quartile/Runtime/Manifest.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace quartile {

/// What went wrong, ready to show to a user, or nothing. A device may live in
/// another shared object than its caller, which `llvm::Error` cannot cross.
using DeviceError = std::optional<std::string>;

/// A tiled tensor map, before encoding. Axes are listed innermost first, and
/// elements outside the extents read as zero.
struct TensorMapFields {
  static constexpr unsigned maxRank = 5;

  uint64_t address = 0;
  unsigned elementBytes = 1;
  unsigned rank = 0;
  std::array<uint64_t, maxRank> extents = {};
  /// In bytes. `strides[i]` belongs to axis `i + 1`.
  std::array<uint64_t, maxRank - 1> strides = {};
  std::array<uint32_t, maxRank> box = {};
  /// The swizzle width in bytes, or 0.
  unsigned swizzle = 0;
  /// Whether elements are FP4, padded to `elementBytes` in shared memory.
  bool isPadded = false;

  /// Whether `cuTensorMapEncodeTiled` accepts these fields.
  bool isEncodable() const;
  bool operator==(const TensorMapFields &) const = default;
};

/// A tensor map in the device's own, opaque encoding.
struct alignas(64) EncodedTensorMap {
  std::array<uint8_t, 128> bytes;
};

/// The addresses `[begin, end)`.
struct MemoryRange {
  uint64_t begin = 0;
  uint64_t end = 0;
  bool readOnly = false;

  bool overlaps(MemoryRange other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
};

struct LaunchRequest {
  /// In CTAs. No extent is zero.
  std::array<unsigned, 3> grid = {1, 1, 1};
  /// The address of each PTX parameter's value, as `cuLaunchKernel` takes them.
  llvm::ArrayRef<void *> parameters;
  /// For each of the manifest's arguments, the memory that its array spans;
  /// empty for a scalar. Ranges may overlap.
  llvm::ArrayRef<MemoryRange> ranges;
  /// A `CUstream`.
  void *stream = nullptr;
  /// Chooses among the orders in which a simulator may do things.
  uint64_t seed = 0;
  /// Whether a GPU must run all CTAs at once, or else refuse the launch.
  bool isCooperative = false;
  /// If not zero, the device adds a last parameter: the address of that much
  /// memory, aligned to 256 bytes, which only this launch uses.
  uint64_t scratchBytes = 0;
};

/// A kernel that is ready to run. It may be launched from several threads.
class DeviceKernel {
public:
  virtual ~DeviceKernel() = default;

  /// Launches with the block size, cluster and shared memory of the manifest.
  [[nodiscard]] virtual DeviceError launch(const LaunchRequest &request) = 0;

  /// How many clusters of a persistent kernel run at once; at least one.
  virtual unsigned getResidentClusters() const = 0;
};

class Device {
public:
  /// The name of a Python capsule that holds a `Device *`.
  static constexpr const char *capsuleName = "quartile.Device";

  virtual ~Device() = default;

  /// Loads `image`: a cubin for a GPU, PTX for the simulator. The kernel keeps
  /// what it needs of `image` and `manifest`, and must not outlive the device.
  [[nodiscard]] virtual DeviceError
  load(llvm::StringRef image, const Manifest &manifest,
       std::unique_ptr<DeviceKernel> &kernel) = 0;

  /// Requires `fields.isEncodable()`.
  [[nodiscard]] virtual DeviceError encode(const TensorMapFields &fields,
                                           EncodedTensorMap &map) = 0;
};

} // namespace quartile

#endif // QUARTILE_RUNTIME_DEVICE_H
