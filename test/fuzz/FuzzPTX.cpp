//===- FuzzPTX.cpp - Any text is run or refused, never a crash ------------===//

#include "quartile/Simulator/Simulator.h"
#include "quartile/Simulator/TensorMap.h"

#include <cstdlib>
#include <cstring>

using namespace quartile::sim;

/// Pointers and tensor maps lead to `memory`; everything else is zero.
static std::vector<uint8_t> makeValue(const Parameter &parameter,
                                      const Buffer &memory) {
  TensorMap map{.address = memory.address,
                .extents = {250, 40},
                .strides = {256},
                .box = {64, 16},
                .rank = 2,
                .swizzle = TensorMap::encodeSwizzle(64)};
  std::vector<uint8_t> value(parameter.size);
  if (value.size() == sizeof(map))
    std::memcpy(value.data(), &map, sizeof(map));
  else if (value.size() == sizeof(memory.address))
    std::memcpy(value.data(), &memory.address, sizeof(memory.address));
  return value;
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  llvm::Expected<Kernel> kernel =
      Kernel::load({reinterpret_cast<const char *>(data), size});
  if (!kernel) {
    // A refusal gives a line, unless it is about the module as a whole.
    std::string message = llvm::toString(kernel.takeError());
    if (!message.starts_with("PTX line ") && !message.starts_with("the PTX "))
      std::abort();
    return 0;
  }

  alignas(256) static std::array<uint8_t, 1 << 16> bytes;
  bytes.fill(0x38);
  Buffer memory{reinterpret_cast<uint64_t>(bytes.data()), bytes.size()};
  std::vector<std::vector<uint8_t>> values;
  std::vector<const void *> parameters;
  for (const Parameter &parameter : kernel->getParameters())
    parameters.push_back(
        values.emplace_back(makeValue(parameter, memory)).data());

  // No waiver may let a kernel harm the host.
  Checks checks(/*strict=*/size % 2 == 0);
  if (size % 3 == 0)
    for (const CheckInfo &info : getAllChecks())
      checks.waive(info.check);

  bool findsGlobalRaces = size % 5 == 0;
  llvm::consumeError(kernel->launch({.grid = {findsGlobalRaces ? 2U : 1U, 1, 1},
                                     .block = {128, 1, 1},
                                     .sharedBytes = 40000,
                                     .parameters = parameters,
                                     .buffers = {memory},
                                     .checks = checks,
                                     .findsGlobalRaces = findsGlobalRaces,
                                     .maxSteps = 1000}));
  return 0;
}
