//===- Launcher.cpp - Launch a kernel by its manifest ---------------------===//

#include "quartile/Runtime/Launcher.h"

#include "quartile/Cost/GridRules.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

#include <bit>

using namespace quartile;

static_assert(std::endian::native == std::endian::little,
              "a narrow parameter is read from the start of its 64-bit value");

/// Negative values become huge ones, which no device can encode. Nor can it
/// encode the empty fields that an overflow gives.
static TensorMapFields evaluate(const TensorMapRecipe &recipe,
                                const Arguments &arguments) {
  auto &[values, ranges, grid] = arguments;
  TensorMapFields fields;
  bool overflowed = false;
  fields.address = recipe.address.evaluate(values, grid, overflowed);
  fields.elementBytes = recipe.elementBytes;
  fields.rank = recipe.extents.size();
  fields.swizzle = recipe.swizzle;
  fields.isPadded = recipe.isPadded;
  llvm::copy(recipe.box, fields.box.begin());
  for (auto [extent, expr] : llvm::zip(fields.extents, recipe.extents))
    extent = expr.evaluate(values, grid, overflowed);
  for (auto [stride, expr] : llvm::zip(fields.strides, recipe.strides))
    stride = expr.evaluate(values, grid, overflowed);
  return overflowed ? TensorMapFields() : fields;
}

Launcher::Launcher(Manifest manifest)
    : manifest(std::move(manifest)),
      cachedMaps(this->manifest.tensorMaps.size()) {}

FailedGuards Launcher::checkGuards(const Arguments &arguments) const {
  assert(arguments.values.size() == manifest.arguments.size());
  auto isRefused = [&](const TensorMapRecipe &recipe) {
    return !evaluate(recipe, arguments).isEncodable();
  };
  auto isBroken = [&](const HostExpr &expr) {
    bool overflowed = false;
    return expr.evaluate(arguments.values, arguments.grid, overflowed) < 0 ||
           overflowed;
  };
  auto overlaps = [&](std::array<unsigned, 2> pair) {
    return arguments.ranges[pair[0]].overlaps(arguments.ranges[pair[1]]);
  };
  return {.needsNoTma = llvm::any_of(manifest.tensorMaps, isRefused) ||
                        llvm::any_of(manifest.nonNegative, isBroken),
          .needsMayAlias = llvm::any_of(manifest.disjoint, overlaps)};
}

/// Saturates, as the grid may not have been checked yet.
static uint64_t countPrograms(const GridSize &grid) {
  return llvm::SaturatingMultiply<uint64_t>(
      grid[0], llvm::SaturatingMultiply<uint64_t>(grid[1], grid[2]));
}

/// A persistent kernel counts its programs in 32 bits, and steps past the last.
static constexpr uint64_t maxPersistentPrograms = INT32_MAX - UINT16_MAX;

Advice Launcher::advise(const Arguments &arguments,
                        unsigned multiprocessors) const {
  uint64_t programs = countPrograms(arguments.grid);
  unsigned size = manifest.getClusterSize();
  if (programs == 0 || programs > maxPersistentPrograms)
    return {};
  bool overflowed = false;
  int64_t length = manifest.advisedSplits.evaluate(arguments.values,
                                                   arguments.grid, overflowed);
  length = overflowed ? 1 : std::max<int64_t>(length, 1);
  cost::Spread spread;
  if (manifest.advisedResidents > 1) {
    // No rule gives more residents, and an edited manifest must not take long.
    constexpr unsigned most = 4;
    spread = cost::chooseSpread(programs, length,
                                std::min(manifest.advisedResidents, most),
                                multiprocessors);
  } else {
    spread.splits = cost::countSplits(programs, size,
                                      std::min(length, cost::mostSplits / size),
                                      multiprocessors);
  }
  return {.persistent =
              manifest.advisesPersistence && spread.residents == 1 &&
              cost::takesSeveralWaves(programs, size, multiprocessors),
          .splits = spread.splits,
          .residents = spread.residents};
}

DeviceError Launcher::checkGrid(const GridSize &grid) const {
  constexpr GridSize maxCtas = {INT32_MAX, UINT16_MAX, UINT16_MAX};
  for (unsigned axis = 0; axis < grid.size(); ++axis) {
    int64_t limit = maxCtas[axis] / manifest.cluster[axis];
    if (grid[axis] > limit)
      return llvm::formatv(
                 "the grid has {0} programs along axis {1}; the limit is {2}",
                 grid[axis], axis, limit)
          .str();
  }
  uint64_t most = maxPersistentPrograms /
                  (manifest.usesLaunchControl ? manifest.getClusterSize() : 1);
  if (manifest.isPersistent && countPrograms(grid) > most)
    return llvm::formatv("a persistent kernel runs at most {0} programs", most)
        .str();
  return std::nullopt;
}

DeviceError Launcher::load(Device &device, llvm::StringRef image) {
  std::scoped_lock lock(mutex);
  if (kernel)
    return std::nullopt;
  this->device = &device;
  DeviceError error = device.load(image, manifest, kernel);
  loaded = kernel != nullptr;
  return error;
}

DeviceError
Launcher::encodeTensorMaps(const Arguments &arguments,
                           llvm::MutableArrayRef<EncodedTensorMap> maps) {
  if (maps.empty())
    return std::nullopt;
  std::scoped_lock lock(mutex);
  for (auto [recipe, cached, map] :
       llvm::zip_equal(manifest.tensorMaps, cachedMaps, maps)) {
    TensorMapFields fields = evaluate(recipe, arguments);
    if (fields == cached.fields) {
      map = cached.encoded;
      continue;
    }
    if (DeviceError error = device->encode(fields, map))
      return error;
    cached = {map, fields};
  }
  return std::nullopt;
}

int64_t Launcher::countClusters(int64_t programs) const {
  if (manifest.usesLaunchControl)
    return programs;
  return std::min<int64_t>(
      programs * (manifest.streamKBytes ? Manifest::mostSharers : 1),
      std::min(kernel->getResidentClusters(), mostClusters));
}

DeviceError Launcher::launch(const Arguments &arguments, void *stream,
                             uint64_t seed) {
  const GridSize &grid = arguments.grid;
  if (llvm::is_contained(grid, 0))
    return std::nullopt;

  // Unlike SmallVector, std::vector honours the maps' alignment on the heap.
  thread_local std::vector<EncodedTensorMap> maps;
  maps.resize(manifest.tensorMaps.size());
  if (DeviceError error = encodeTensorMaps(arguments, maps))
    return error;

  llvm::SmallVector<void *, 64> parameters;
  for (const int64_t &value : arguments.values)
    parameters.push_back(const_cast<int64_t *>(&value));
  for (EncodedTensorMap &map : maps)
    parameters.push_back(&map);
  GridSize clusters = grid;
  if (manifest.isPersistent) {
    for (const int64_t &extent : grid)
      parameters.push_back(const_cast<int64_t *>(&extent));
    clusters = {countClusters(llvm::product_of(grid)), 1, 1};
  }

  LaunchRequest request{.parameters = parameters,
                        .ranges = arguments.ranges,
                        .stream = stream,
                        .seed = seed,
                        .isCooperative = isCooperative,
                        .scratchBytes = static_cast<uint64_t>(clusters[0]) *
                                        manifest.getClusterSize() *
                                        manifest.streamKBytes};
  for (unsigned axis = 0; axis < grid.size(); ++axis)
    request.grid[axis] = clusters[axis] * manifest.cluster[axis];
  return kernel->launch(request);
}
