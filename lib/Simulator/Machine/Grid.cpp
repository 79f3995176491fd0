//===- Grid.cpp - What the clusters of a launch have in common ------------===//

#include "Machine/Grid.h"

#include "llvm/Support/Alignment.h"
#include "llvm/Support/Endian.h"

namespace quartile::sim {

/// Makes room for `size` aligned bytes in `storage`.
static uint8_t *allocate(std::vector<uint8_t> &storage, size_t size) {
  llvm::Align alignment(StaticData::alignment);
  storage.resize(size + alignment.value());
  return &storage[llvm::offsetToAlignedAddr(storage.data(), alignment)];
}

Grid::Grid(const Program &program, const LaunchOptions &options,
           Dim3 clusterShape)
    : program(program), options(options), clusterShape(clusterShape),
      clusterCounts{options.grid[0] / clusterShape[0],
                    options.grid[1] / clusterShape[1],
                    options.grid[2] / clusterShape[2]},
      end(getVolume(clusterCounts)) {
  uint8_t *parameters = allocate(parameterStorage, program.parameterBytes);
  parameterAddress = reinterpret_cast<uint64_t>(parameters);
  for (size_t i = 0; i < program.parameters.size(); ++i)
    std::copy_n(static_cast<const uint8_t *>(options.parameters[i]),
                program.parameters[i].size,
                parameters + program.parameterOffsets[i]);

  uint8_t *data = allocate(dataStorage, program.data.bytes.size());
  dataAddress = reinterpret_cast<uint64_t>(data);
  std::ranges::copy(program.data.bytes, data);
  for (uint64_t offset : program.data.relocations) {
    using namespace llvm::support::endian;
    write64le(data + offset, read64le(data + offset) + dataAddress);
  }

  std::vector<Buffer> buffers = options.buffers;
  buffers.push_back({dataAddress, program.data.bytes.size()});
  arrayMap = ArrayMap(buffers);
  buffers.push_back({parameterAddress, program.parameterBytes, false});
  memory = GlobalMemory(std::move(buffers));
  if (options.needsHistory())
    history = std::make_unique<GlobalHistory>(*this, writes);
}

Dim3 Grid::getCtaId(uint64_t cluster, unsigned rank) const {
  Dim3 id = unflatten(cluster, clusterCounts);
  Dim3 inner = unflatten(rank, clusterShape);
  for (unsigned axis = 0; axis < 3; ++axis)
    id[axis] = (id[axis] * clusterShape[axis]) + inner[axis];
  return id;
}

std::string Grid::describe(uint64_t cluster, Site site) const {
  Dim3 id = getCtaId(cluster, site.warp / getWarpsPerCta());
  return format("warp {0} of CTA ({1}, {2}, {3}) at {4}",
                site.warp % getWarpsPerCta(), id[0], id[1], id[2],
                program.instructions[site.pc].describe());
}

std::optional<uint64_t> Grid::claimCluster() {
  uint64_t turn = next++;
  if (turn >= countClustersToRun())
    return std::nullopt;
  uint64_t index = options.sample.empty() ? turn : options.sample[turn];
  return index < end ? std::optional(index) : std::nullopt;
}

std::optional<uint64_t> Grid::claimUnsampled(uint64_t wanted) {
  std::scoped_lock lock(claimMutex);
  uint64_t total = getVolume(clusterCounts);
  if (options.sample.size() + claimedUnsampled.size() == total)
    return std::nullopt;
  for (wanted %= total; std::ranges::binary_search(options.sample, wanted) ||
                        !claimedUnsampled.insert(wanted).second;)
    wanted = (wanted + 1) % total;
  return wanted;
}

void Grid::cancelAfter(uint64_t index) {
  uint64_t old = end;
  while (index + 1 < old && !end.compare_exchange_weak(old, index + 1)) {
  }
}

void Grid::print(llvm::StringRef text) {
  std::scoped_lock lock(outputMutex);
  output += text;
}

std::string Grid::takeOutput() {
  std::scoped_lock lock(outputMutex);
  return std::exchange(output, {});
}

} // namespace quartile::sim
