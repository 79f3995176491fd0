//===- SpecialRegisters.cpp - Registers such as %tid.x --------------------===//

#include "Decode/SpecialRegisters.h"

#include "Machine/Cluster.h"

#include "llvm/ADT/StringMap.h"

namespace quartile::sim {

static const Grid &getGrid(const Warp &warp) { return warp.cluster.grid; }

static uint64_t getMultiprocessors(const Warp &warp) {
  return getGrid(warp).program.target.capacities.multiprocessors;
}

static std::optional<Preset> getVectorRegister(llvm::StringRef name,
                                               unsigned axis) {
  if (name == "%tid")
    return Preset{.value =
                      [axis](const Warp &warp, unsigned lane) {
                        return unflatten((warp.index * warpSize) + lane,
                                         getGrid(warp).options.block)[axis];
                      },
                  .variesByLane = true};

  using W = const Warp &;
  static const llvm::StringMap<Dim3 (*)(W)> table = {
      {"%ntid", [](W w) { return getGrid(w).options.block; }},
      {"%ctaid", [](W w) { return w.cta.id; }},
      {"%nctaid", [](W w) { return getGrid(w).options.grid; }},
      {"%clusterid",
       [](W w) {
         return unflatten(w.cluster.index, getGrid(w).clusterCounts);
       }},
      {"%nclusterid", [](W w) { return getGrid(w).clusterCounts; }},
      {"%cluster_ctaid",
       [](W w) { return unflatten(w.cta.rank, getGrid(w).clusterShape); }},
      {"%cluster_nctaid", [](W w) { return getGrid(w).clusterShape; }},
  };
  auto *read = table.lookup(name);
  if (!read)
    return std::nullopt;
  return Preset{.value = [=](W w, unsigned) { return read(w)[axis]; }};
}

static std::optional<Preset> getLaneRegister(llvm::StringRef name) {
  static const llvm::StringMap<LaneMask (*)(unsigned)> table = {
      {"%laneid", [](unsigned lane) { return lane; }},
      {"%lanemask_eq", [](unsigned lane) { return laneBit(lane); }},
      {"%lanemask_lt", [](unsigned lane) { return laneBit(lane) - 1; }},
      {"%lanemask_le", [](unsigned lane) { return (laneBit(lane) * 2) - 1; }},
      {"%lanemask_gt", [](unsigned lane) { return -(laneBit(lane) * 2); }},
      {"%lanemask_ge", [](unsigned lane) { return -laneBit(lane); }},
  };
  auto *read = table.lookup(name);
  if (!read)
    return std::nullopt;
  return Preset{
      .value = [=](const Warp &, unsigned lane) { return read(lane); },
      .variesByLane = true};
}

std::optional<Preset> getSpecialRegister(llvm::StringRef name) {
  auto [stem, component] = name.split('.');
  if (component.size() == 1 && llvm::StringRef("xyz").contains(component))
    return getVectorRegister(stem, component[0] - 'x');

  using W = const Warp &;
  static const llvm::StringMap<uint64_t (*)(W)> table = {
      {"WARP_SZ", [](W) -> uint64_t { return warpSize; }},
      {"%warpid", [](W w) -> uint64_t { return w.index; }},
      {"%nwarpid",
       [](W w) -> uint64_t {
         return getGrid(w).program.target.capacities.warpsPerMultiprocessor;
       }},
      {"%nsmid", getMultiprocessors},
      {"%smid",
       [](W w) {
         uint64_t size = getVolume(getGrid(w).clusterShape);
         return ((w.cluster.index * size) + w.cta.rank) % getMultiprocessors(w);
       }},
      {"%cluster_ctarank", [](W w) -> uint64_t { return w.cta.rank; }},
      {"%cluster_nctarank",
       [](W w) { return getVolume(getGrid(w).clusterShape); }},
      {"%dynamic_smem_size",
       [](W w) { return getGrid(w).options.sharedBytes; }},
  };
  if (auto *read = table.lookup(name))
    return Preset{.value = [=](W w, unsigned) { return read(w); }};
  return getLaneRegister(name);
}

} // namespace quartile::sim
