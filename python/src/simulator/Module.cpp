//===- Module.cpp - quartile._native.simulator ----------------------------===//

#include "Clock.h"
#include "Text.h"

#include "quartile/Simulator/SimulatedDevice.h"
#include "quartile/Simulator/TensorMap.h"

#include "llvm/ADT/STLExtras.h"

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <map>

namespace py = pybind11;
using namespace quartile;
using namespace quartile::sim;

namespace {

void check(llvm::Error error, const char *exception) {
  if (!error)
    return;
  py::set_error(py::module_::import("quartile.errors").attr(exception),
                toText(llvm::toString(std::move(error))));
  throw py::error_already_set();
}

/// The arguments of `Monitor.report`.
py::dict toPython(const Profile &profile) {
  using namespace py::literals;
  py::list ctas;
  for (const auto &[id, counters] : profile.ctas)
    ctas.append(py::make_tuple(
        py::make_tuple(id[0], id[1], id[2]),
        py::make_tuple(counters.instructions, counters.globalReadBytes,
                       counters.globalWrittenBytes, counters.sharedReadBytes,
                       counters.sharedWrittenBytes, counters.copiedBytes,
                       counters.sharedWavefronts, counters.bankConflicts,
                       counters.mmaCycles, counters.mmas[0], counters.mmas[1],
                       counters.mmas[2], counters.mmas[3], counters.flops[0],
                       counters.flops[1], counters.flops[2],
                       counters.flops[3])));
  py::dict conflicts;
  for (const auto &[line, count] : profile.conflictsByLine)
    conflicts[toText(line)] = count;
  return py::dict(
      "name"_a = toText(profile.entry), "target"_a = toText(profile.target),
      "launched_ctas"_a = profile.launchedCtas,
      "cluster_size"_a = profile.clusterSize, "_rows_of_ctas"_a = ctas,
      "distinct_read_bytes"_a = profile.distinctReadBytes,
      "distinct_written_bytes"_a = profile.distinctWrittenBytes,
      "_array_bytes"_a = profile.arrayBytes, "conflicts_by_line"_a = conflicts,
      "_recording"_a = wrapRecording(profile.recording));
}

/// The name of each check, and whether it can be waived.
std::vector<std::pair<std::string, bool>> listChecks() {
  std::vector<std::pair<std::string, bool>> list;
  for (const CheckInfo &info : getAllChecks())
    list.emplace_back(info.name, info.level != CheckInfo::Level::Fatal);
  return list;
}

/// Strict mode, the names to waive, and whether to find global races.
using CheckChoice = std::tuple<bool, std::vector<std::string>, bool>;

void setChecks(LaunchOptions &options, const CheckChoice &choice) {
  const auto &[isStrict, waived, findsGlobalRaces] = choice;
  options.findsGlobalRaces = findsGlobalRaces;
  options.checks = Checks(isStrict);
  for (const CheckInfo &info : getAllChecks())
    if (llvm::is_contained(waived, info.name))
      options.checks.waive(info.check);
}

/// Connects a launch, which runs without the GIL, to the Python object that
/// shows its progress and output. An exception there, such as Ctrl-C, cancels
/// the launch and is left pending on the thread.
void attachMonitor(LaunchOptions &options) {
  py::gil_scoped_acquire gil;
  auto release = [](py::object *object) {
    py::gil_scoped_acquire gil;
    py::error_scope keepPending;
    delete object;
  };
  std::shared_ptr<py::object> monitor(
      new py::object(
          py::module_::import("quartile.sim._monitor").attr("Monitor")()),
      release);
  options.maxSteps =
      monitor->attr("max_steps")(options.maxSteps).cast<uint64_t>();
  if (options.findsGlobalRaces)
    options.maxRaceBytes =
        monitor->attr("max_race_bytes")(options.maxRaceBytes).cast<uint64_t>();
  uint64_t clusters = 1;
  for (auto [ctas, size] :
       llvm::zip(options.grid, options.cluster.value_or(Dim3{1, 1, 1})))
    clusters *= ctas / size;
  if (!options.waitsForEarlierClusters)
    options.sample =
        monitor->attr("choose")(clusters).cast<std::vector<uint64_t>>();

  auto call = [monitor](auto function) {
    py::gil_scoped_acquire gil;
    if (PyErr_Occurred() || PyErr_CheckSignals() != 0)
      return false;
    try {
      function(*monitor);
    } catch (py::error_already_set &error) {
      error.restore();
      return false;
    }
    return true;
  };
  options.console.keepGoing = [call](uint64_t finished, uint64_t total) {
    return call([&](py::object &to) { to.attr("progress")(finished, total); });
  };
  options.console.print = [call](llvm::StringRef text) {
    call([&](py::object &to) { to.attr("write")(toText(text)); });
  };
  options.console.records = monitor->attr("has_clock").cast<bool>();
  if (monitor->attr("is_profiling").cast<bool>())
    options.console.report = [call](const Profile &profile) {
      call([&](py::object &to) { to.attr("report")(**toPython(profile)); });
    };
}

Kernel load(const std::string &ptx, const std::string &entry) {
  llvm::Expected<Kernel> kernel = [&] {
    py::gil_scoped_release noGil;
    return Kernel::load(ptx, entry);
  }();
  check(kernel.takeError(), "SimulationError");
  return std::move(*kernel);
}

auto getParameters(const Kernel &kernel) {
  static constexpr std::array kinds = {"bits", "integer", "float", "bytes"};
  std::vector<std::tuple<std::string, const char *, unsigned>> parameters;
  for (const Parameter &parameter : kernel.getParameters())
    parameters.emplace_back(parameter.name,
                            kinds[static_cast<unsigned>(parameter.kind)],
                            parameter.size);
  return parameters;
}

/// The fields of a `Buffer`.
using BufferFields =
    std::tuple<uint64_t, uint64_t, bool, std::string, uint64_t, unsigned>;

void launch(const Kernel &kernel, Dim3 grid, Dim3 block,
            std::optional<Dim3> cluster, uint64_t sharedBytes,
            const std::vector<std::string> &values,
            const std::vector<BufferFields> &buffers, uint64_t seed,
            const CheckChoice &checks, std::optional<uint64_t> maxSteps) {
  std::vector<const void *> parameters;
  for (auto [value, parameter] : llvm::zip(values, kernel.getParameters())) {
    if (value.size() != parameter.size)
      throw py::value_error("a value does not have its parameter's size");
    parameters.push_back(value.data());
  }
  LaunchOptions options{grid, block, cluster, sharedBytes, parameters};
  for (const BufferFields &fields : buffers)
    options.buffers.push_back(std::make_from_tuple<Buffer>(fields));
  options.seed = seed;
  setChecks(options, checks);
  check(kernel.checkGeometry(options), "LaunchError");
  options.cluster = kernel.getClusterShape(options);
  attachMonitor(options);
  options.maxSteps = maxSteps.value_or(options.maxSteps);

  llvm::Error error = [&] {
    py::gil_scoped_release noGil;
    return kernel.launch(options);
  }();
  if (PyErr_Occurred()) {
    llvm::consumeError(std::move(error));
    throw py::error_already_set();
  }
  check(std::move(error), "SimulationError");
}

/// A `clusterSize` of 0 means what the kernel requires.
unsigned countResidentClusters(const Kernel &kernel, unsigned threads,
                               unsigned clusterSize, uint64_t sharedBytes) {
  LaunchOptions options{.block = {threads, 1, 1}, .sharedBytes = sharedBytes};
  if (clusterSize)
    options.cluster = Dim3{clusterSize, 1, 1};
  return kernel.countResidentClusters(options);
}

/// Takes the arguments of `cuTensorMapEncodeTiled`, innermost axis first.
py::bytes encodeTensorMap(uint64_t address, uint8_t element,
                          const std::vector<uint64_t> &extents,
                          const std::vector<uint64_t> &strides,
                          const std::vector<uint32_t> &box, unsigned swizzle) {
  TensorMap map;
  map.address = address;
  map.element = static_cast<TensorMap::Element>(element);
  map.rank = std::min<size_t>(extents.size(), UINT8_MAX);
  map.swizzle = TensorMap::encodeSwizzle(swizzle);
  auto copy = [](const auto &from, auto &to) {
    std::copy_n(from.begin(), std::min(from.size(), to.size()), to.begin());
  };
  copy(extents, map.extents);
  copy(strides, map.strides);
  copy(box, map.box);
  check(map.verify(), "SimulationError");
  return {reinterpret_cast<const char *>(&map), sizeof(map)};
}

/// For each argument of a kernel, its name and the size of the elements that it
/// points to, which is 0 for a scalar.
using Signature = std::vector<std::pair<std::string, unsigned>>;

/// Sets up a launch of one of Quartile's kernels as `qt.simulate` has asked.
void configure(LaunchOptions &options, const Signature &signature) {
  for (auto [buffer, value, argument] :
       llvm::zip(options.buffers, options.parameters, signature)) {
    if (argument.second == 0)
      continue;
    std::tie(buffer.name, buffer.elementBytes) = argument;
    buffer.origin = *static_cast<const uint64_t *>(value);
  }
  py::gil_scoped_acquire gil;
  setChecks(options, py::module_::import("quartile.sim._checks")
                         .attr("current")()
                         .cast<CheckChoice>());
  attachMonitor(options);
}

/// The device for kernels of one signature. It lives as long as the process.
py::capsule getDevice(const Signature &signature) {
  static auto *devices = new std::map<Signature, Device *>;
  Device *&device = (*devices)[signature];
  if (!device)
    device = createSimulatedDevice([signature](LaunchOptions &options) {
               configure(options, signature);
             }).release();
  return py::capsule(device, Device::capsuleName);
}

} // namespace

PYBIND11_MODULE(simulator, module) {
  py::class_<Kernel>(module, "Kernel")
      .def(py::init(&load))
      .def_property_readonly("parameters", getParameters)
      .def("count_resident_clusters", countResidentClusters)
      .def("launch", launch);
  module.def("encode_tensor_map", encodeTensorMap);
  module.def("capacities", [](const std::string &target) {
    return getSmsAndSharedBytes(target);
  });
  module.def("checks", listChecks);
  module.def("device", getDevice, py::arg("signature") = Signature());
  bindClock(module);
}
