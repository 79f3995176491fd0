//===- Module.cpp - quartile._native.cost ---------------------------------===//

#include "quartile/Cost/Estimate.h"
#include "quartile/Cost/Roofline.h"

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

namespace py = pybind11;
using namespace quartile;
using namespace quartile::cost;

static void bindTargets(py::module_ &module) {
  py::class_<Rates>(module, "Rates")
      .def_property_readonly("name",
                             [](const Rates &self) { return self.gpu.str(); })
      .def_readonly("multiprocessors", &Rates::multiprocessors)
      .def_readonly("shared_bytes_per_cycle", &Rates::sharedBytesPerCycle)
      .def("get_flops_per_cycle", &Rates::getFlopsPerCycle);
  py::class_<Target>(module, "Target")
      .def_readonly("rates", &Target::rates)
      .def_readonly("shared_bytes", &Target::sharedBytes)
      .def_property_readonly("ptx_version",
                             [](const Target &target) {
                               return std::stoi(
                                   target.ptxFeature.ltrim("+ptx").str());
                             })
      .def_property_readonly("has_clusters", &Target::hasClusters)
      .def_property_readonly("multiplies_by_warps",
                             [](const Target &target) {
                               return target.mma.needsFactorsInRegisters;
                             })
      .def_property_readonly(
          "has_pairs", [](const Target &target) { return target.mma.hasPairs; })
      .def_property_readonly("has_block_scales", [](const Target &target) {
        return target.mma.hasBlockScales;
      });

  py::dict targets;
  for (const Target &target : Target::getAll())
    targets[py::str(target.name.str())] = target;
  module.attr("TARGETS") = targets;

  module.def("find_roofline", [](const Rates &rates, double dramBytes,
                                 double sharedBytes, double tensorCycles,
                                 double busySms) {
    Roofline peak(rates, {dramBytes, sharedBytes, tensorCycles, busySms});
    return std::tuple(peak.dram, peak.sharedMemory, peak.tensorCores);
  });
}

/// Its fields keep their C++ names, since the fit prints them as C++.
static void bindConstants(py::module_ &module) {
  py::class_<Constants> constants(module, "Constants");
  constants.def(py::init([] { return Constants::getFitted(); }));
#define FIELD(name) constants.def_readwrite(#name, &Constants::name)
  FIELD(registerCycles);
  FIELD(mxRegisterCycles);
  FIELD(unpermutedCycles);
  FIELD(loneSlowdown);
  FIELD(copyCycles);
  FIELD(stagingCycles);
  FIELD(mxStagingCycles);
  FIELD(partialSumCycles);
  FIELD(partialWaitCycles);
  FIELD(stepCycles);
  FIELD(dramSlowdown);
  FIELD(dramRereads);
  FIELD(l2OverDram);
  FIELD(fetchBytesPerCycle);
  FIELD(missingRowCycles);
  FIELD(multicastSlowdown);
  FIELD(threadOverlap);
  FIELD(unitOverlap);
  FIELD(launchMicroseconds);
  FIELD(relaunchMicroseconds);
  FIELD(clusterMicroseconds);
  FIELD(storeBytesPerCycle);
  FIELD(exchangeBytesPerCycle);
  FIELD(packedCycles);
  FIELD(packedFp8Cycles);
  FIELD(permutedCycles);
  FIELD(storedCycles);
  FIELD(groupStepCycles);
  FIELD(exposedWaits);
  FIELD(restagingCycles);
  FIELD(tensorTime);
  FIELD(shallowSlowdown);
  FIELD(crowdedSlowdown);
  FIELD(mixedDramSlowdown);
  FIELD(mixedFetchBytesPerCycle);
  FIELD(mixedMissingRowCycles);
  FIELD(mixedThreadOverlap);
  FIELD(mixedUnitOverlap);
  FIELD(loadStepCycles);
  FIELD(firstStepBytesPerCycle);
  FIELD(aloneMicroseconds);
  FIELD(sharingMicroseconds);
  FIELD(waveMicroseconds);
  FIELD(programMicroseconds);
  FIELD(exchangeMicroseconds);
  FIELD(splitMicroseconds);
  FIELD(splitBytesPerCycle);
  FIELD(teamBytesPerCycle);
  FIELD(threadStoreBytesPerCycle);
  FIELD(asyncStoreBytesPerCycle);
  FIELD(issuedTensorTime);
  FIELD(scaleCopyCycles);
  FIELD(tensorDecodeCycles);
  FIELD(issuedStagingCycles);
  FIELD(slotCycles);
  FIELD(issuedPartialSumCycles);
  FIELD(issuedPartialWaitCycles);
  FIELD(portBytesPerCycle);
  FIELD(issuedMissingRowCycles);
  FIELD(roundTripCycles);
  FIELD(leastStepCycles);
  FIELD(issuedL2OverDram);
  FIELD(issuedDramSlowdown);
  FIELD(issuedOverlap);
  FIELD(issuedLaunchMicroseconds);
  FIELD(issuedWaveMicroseconds);
  FIELD(issuedClusterMicroseconds);
  FIELD(issuedExchangeBytesPerCycle);
  FIELD(drainBytesPerCycle);
  FIELD(handOverCycles);
#undef FIELD
}

PYBIND11_MODULE(cost, module) {
  bindTargets(module);
  bindConstants(module);

  py::class_<Extent>(module, "Extent").def(py::init<int64_t, Sides>());
  py::class_<Product>(module, "Product")
      .def(py::init<std::vector<Extent>, int64_t, std::vector<unsigned>, bool,
                    bool, bool, unsigned, bool, bool>());
  py::class_<Schedule>(module, "Schedule")
      .def(py::init<Sides, int64_t, unsigned, unsigned, bool, unsigned>())
      .def_readonly("sides", &Schedule::sides)
      .def_readonly("depth", &Schedule::depth)
      .def_readonly("parts", &Schedule::parts)
      .def_readonly("splits", &Schedule::splits)
      .def_readonly("is_persistent", &Schedule::isPersistent)
      .def_readonly("residents", &Schedule::residents)
      .def_readonly("warps", &Schedule::warps);

  module.def("count_ordered_splits", &countOrderedSplits);
  module.def("estimate_microseconds", &estimateMicroseconds);
  module.def("rank_schedules",
             [](const Target &target, unsigned multiprocessors,
                const Product &product, const std::vector<Sides> &tiles) {
               return rankSchedules(target, multiprocessors, product, tiles);
             });
}
