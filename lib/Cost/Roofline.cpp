//===- Roofline.cpp - What published rates allow --------------------------===//

#include "quartile/Cost/Roofline.h"

using namespace quartile;
using namespace quartile::cost;

Roofline::Roofline(const Rates &rates, const Demand &demand) {
  double cyclesPerSecond = demand.busySms * rates.getCyclesPerSecond();
  dram =
      demand.dramBytes / std::min(rates.dramBytesPerSecond,
                                  rates.globalBytesPerCycle * cyclesPerSecond);
  sharedMemory =
      demand.sharedBytes / (rates.sharedBytesPerCycle * cyclesPerSecond);
  tensorCores = demand.tensorCycles / cyclesPerSecond;
}
