//===- Clock.cpp - The simulator's clock, for Python ----------------------===//

#include "Clock.h"

#include "Text.h"

#include <pybind11/stl.h>

namespace py = pybind11;

namespace quartile::sim {
namespace {

struct Handle {
  std::shared_ptr<const Recording> recording;
};

Gpu toGpu(py::handle table) {
  Gpu gpu;
#define QUARTILE_READ(member, name)                                            \
  gpu.member = table.attr(name).cast<double>();
  QUARTILE_GPU_CONSTANTS(QUARTILE_READ)
#undef QUARTILE_READ
  return gpu;
}

/// The fields of `quartile.sim.Prediction`.
py::dict toPython(const Prediction &prediction) {
  using namespace py::literals;
  py::list activities;
  for (const Activity &each : prediction.activities)
    activities.append(py::make_tuple(each.role, each.state, toText(each.line),
                                     toText(each.cause), each.ringOffset,
                                     each.ringSlots, each.cycles));
  py::list units;
  for (const UnitLoad &unit : prediction.units)
    units.append(py::make_tuple(unit.name, unit.busyCycles, unit.shares));
  // There can be very many, and they are seldom read.
  py::bytes spans(reinterpret_cast<const char *>(prediction.spans.data()),
                  prediction.spans.size() * sizeof(Span));
  return py::dict(
      "cycles"_a = prediction.cycles, "seconds"_a = prediction.seconds,
      "registers"_a = prediction.registers,
      "residents"_a = prediction.residents, "busy_sms"_a = prediction.busySms,
      "waves"_a = prediction.waves,
      "timeline_cycles"_a = prediction.timelineCycles,
      "activities"_a = activities, "spans"_a = spans,
      "bin_cycles"_a = prediction.binCycles, "units"_a = units);
}

py::dict predictFor(const Handle &handle, py::handle table, bool isWarm,
                    std::optional<unsigned> registers, bool serializesWgmma,
                    std::array<unsigned, 3> spills) {
  Gpu gpu = toGpu(table);
  return toPython([&] {
    py::gil_scoped_release noGil;
    return predict(*handle.recording, gpu,
                   {isWarm,
                    registers,
                    serializesWgmma,
                    {spills[0], spills[1], spills[2]}});
  }());
}

} // namespace

py::object wrapRecording(std::shared_ptr<const Recording> recording) {
  return recording ? py::cast(Handle{std::move(recording)}) : py::none();
}

void bindClock(py::module_ &module) {
  py::class_<Handle>(module, "Recording")
      .def("predict", predictFor)
      .def("may_spill",
           [](const Handle &handle) { return maySpill(*handle.recording); })
      .def_property_readonly("ptx", [](const Handle &handle) {
        return toText(getPtx(*handle.recording));
      });
}

} // namespace quartile::sim
