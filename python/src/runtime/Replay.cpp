//===- Replay.cpp - Repeat a function's launches without running it -------===//

#include "Replay.h"
#include "Torch.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace quartile;
using namespace quartile::python;

/// No kernel assumes more of an address, and every allocator gives as much.
static constexpr uint64_t alignment = 64;
static constexpr size_t mostRecordings = 2048;

namespace {
/// An argument that points into an array. The arrays of a call are its inputs,
/// its results and then one that holds all temporaries.
struct Patch {
  unsigned argument;
  unsigned array;
};

struct Step {
  py::object owner;
  Launcher *launcher;
  /// Once recorded, patched addresses count from those of their arrays.
  Arguments arguments;
  llvm::SmallVector<Patch> patches;
};

struct Recording {
  std::vector<Step> steps;
  std::vector<py::object> allocators;
  size_t resultCount = 0;
};

struct Recorder {
  std::vector<Step> steps;
  std::vector<py::object> values;
};

/// Where some memory of the recorded call lies in a replay.
struct Region {
  MemoryRange range;
  unsigned array;
  /// The address in the recorded call that the array's own stands for.
  uint64_t origin;
  bool isWritten = false;
};

/// The inputs of one call.
struct Inputs {
  /// All that a variant depends on.
  llvm::SmallVector<int64_t, 128> facts;
  llvm::SmallVector<uint64_t, 24> addresses;
  llvm::SmallVector<MemoryRange, 24> ranges;
  StreamSource streamSource;
  std::optional<int> device;
};
} // namespace

static thread_local Recorder *activeRecorder = nullptr;

void python::noteLaunch(py::handle launcher, const Arguments &arguments,
                        llvm::ArrayRef<py::handle> values) {
  if (!activeRecorder)
    return;
  activeRecorder->steps.push_back({py::reinterpret_borrow<py::object>(launcher),
                                   &launcher.cast<Launcher &>(),
                                   arguments,
                                   {}});
  for (py::handle value : values)
    activeRecorder->values.push_back(py::reinterpret_borrow<py::object>(value));
}

/// False if the function should be left to say what is wrong with them.
static bool readInputs(llvm::ArrayRef<PyObject *> objects, Inputs &inputs) try {
  for (py::handle object : objects) {
    if (object.is_none()) {
      inputs.facts.push_back(-1);
      inputs.addresses.push_back(0);
      inputs.ranges.emplace_back();
      continue;
    }
    std::optional<Array> array = Array::read(object);
    if (!array || array->owner ||
        array->device != inputs.device.value_or(array->device))
      return false;
    if (isTorchTensor(object))
      requireValuesInMemory(object, *array);
    inputs.device = array->device;
    inputs.streamSource = array->streamSource;
    inputs.facts.append({static_cast<int64_t>(array->shape.size()),
                         llvm::to_underlying(array->dtype),
                         static_cast<int64_t>(array->address % alignment)});
    inputs.facts.append(array->shape);
    inputs.facts.append(array->strides);
    inputs.addresses.push_back(array->address);
    inputs.ranges.push_back(array->getRange());
  }
  return inputs.device.has_value();
} catch (const LaunchError &) {
  return false;
}

static Region *findOverlap(llvm::MutableArrayRef<Region> regions,
                           MemoryRange range) {
  Region *found = llvm::find_if(regions, [&](const Region &region) {
    return region.range.overlaps(range);
  });
  return found == regions.end() ? nullptr : found;
}

/// Adds regions, in the array `scratch`, for all else that the steps reach.
/// Returns its size.
static uint64_t placeTemporaries(llvm::ArrayRef<Step> steps, unsigned scratch,
                                 llvm::SmallVectorImpl<Region> &regions) {
  llvm::SmallVector<MemoryRange> ranges;
  for (const Step &step : steps)
    for (MemoryRange range : step.arguments.ranges)
      if (range.begin != range.end && !findOverlap(regions, range))
        ranges.push_back(range);
  llvm::sort(ranges,
             [](MemoryRange a, MemoryRange b) { return a.begin < b.begin; });

  uint64_t size = 0;
  for (MemoryRange range : ranges) {
    Region *region = findOverlap(regions, range);
    if (!region) {
      // TMA is fastest from the start of a line of L2.
      constexpr uint64_t line = 4 * alignment;
      uint64_t offset = llvm::alignTo(size, line) + range.begin % line;
      region = &regions.emplace_back(range, scratch, range.begin - offset);
    }
    region->range.end = std::max(region->range.end, range.end);
    size = region->range.end - region->origin;
  }
  return size;
}

static void move(Arguments &arguments, unsigned argument, uint64_t distance) {
  int64_t &value = arguments.values[argument];
  value = static_cast<int64_t>(static_cast<uint64_t>(value) + distance);
  arguments.ranges[argument].begin += distance;
  arguments.ranges[argument].end += distance;
}

/// Makes a step's addresses relative. False if it breaks the precondition.
static bool relocate(Step &step, size_t inputCount,
                     llvm::MutableArrayRef<Region> regions) {
  llvm::ArrayRef<MemoryRange> ranges = step.arguments.ranges;
  for (unsigned argument : step.launcher->getManifest().written)
    if (Region *region = findOverlap(regions, ranges[argument]))
      region->isWritten = true;
  for (auto [argument, range] : llvm::enumerate(ranges)) {
    const Region *region = findOverlap(regions, range);
    if (!region)
      continue;
    if (region->isWritten == (region->array < inputCount) ||
        range.begin < region->range.begin || range.end > region->range.end)
      return false;
    step.patches.push_back({static_cast<unsigned>(argument), region->array});
    move(step.arguments, argument, -region->origin);
  }
  return true;
}

/// Null if the call cannot be replayed.
static std::unique_ptr<Recording> finish(std::vector<Step> steps,
                                         const Inputs &inputs,
                                         const py::list &results,
                                         py::handle makeAllocator) {
  auto recording = std::make_unique<Recording>();
  llvm::SmallVector<Region> regions;
  auto add = [&](MemoryRange range, uint64_t address) {
    bool isApart = !findOverlap(regions, range);
    regions.emplace_back(range, static_cast<unsigned>(regions.size()), address);
    return isApart;
  };
  for (auto [range, address] : llvm::zip(inputs.ranges, inputs.addresses))
    if (!add(range, address))
      return nullptr;
  for (py::handle result : results) {
    std::optional<Array> array = Array::read(result);
    if (!array || !add(array->getRange(), array->address))
      return nullptr;
    recording->allocators.push_back(makeAllocator(result, py::none()));
  }
  recording->resultCount = results.size();
  if (results.empty())
    return nullptr;
  if (uint64_t size = placeTemporaries(steps, regions.size(), regions))
    recording->allocators.push_back(makeAllocator(results[0], size));

  size_t inputCount = inputs.addresses.size();
  for (Step &step : steps)
    if (!relocate(step, inputCount, regions))
      return nullptr;
  for (const Region &region : llvm::drop_begin(regions, inputCount))
    if (!region.isWritten)
      return nullptr;
  recording->steps = std::move(steps);
  return recording;
}

static py::list replay(const Recording &recording, const Backend &backend,
                       Inputs &inputs) {
  py::list results(recording.resultCount);
  py::object scratch;
  for (auto [index, allocate] : llvm::enumerate(recording.allocators)) {
    py::object made = checked(PyObject_CallNoArgs(allocate.ptr()));
    std::optional<Array> array = Array::read(made);
    if (!array || array->address % alignment != 0)
      throw LaunchError("an allocator gave no aligned array");
    inputs.addresses.push_back(array->address);
    if (index < recording.resultCount)
      results[index] = made;
    else
      scratch = made;
  }
  void *stream =
      inputs.device == Array::host ? nullptr : inputs.streamSource.get();
  for (const Step &step : recording.steps) {
    Arguments arguments = step.arguments;
    for (auto [argument, array] : step.patches)
      move(arguments, argument, inputs.addresses[array]);
    backend.launch(*step.launcher, arguments, stream);
  }
  return results;
}

py::object Replayer::call(const py::args &arguments) {
  auto run = [&] {
    return checked(PyObject_Call(function.ptr(), arguments.ptr(), nullptr));
  };
  llvm::ArrayRef<PyObject *> items = getItems(arguments);
  Inputs inputs;
  if (items.empty() || activeRecorder || findDumpFolder() ||
      !readInputs(items.drop_front(), inputs))
    return run();
  Backend backend = Backend::select(inputs.device, /*compileOnly=*/false);
  if (!backend.launches)
    return run();

  py::bytes facts(reinterpret_cast<const char *>(inputs.facts.data()),
                  inputs.facts.size_in_bytes());
  py::object key =
      checked(PyTuple_Pack(3, backend.key.ptr(), items.front(), facts.ptr()));
  // Another thread may clear the dictionary during a launch.
  if (auto known = py::reinterpret_borrow<py::object>(
          PyDict_GetItem(recordings.ptr(), key.ptr())))
    return replay(
        *static_cast<Recording *>(PyCapsule_GetPointer(known.ptr(), nullptr)),
        backend, inputs);

  Recorder recorder;
  py::list results;
  {
    llvm::SaveAndRestore<Recorder *> recording(activeRecorder, &recorder);
    results = run();
  }
  if (auto made =
          finish(std::move(recorder.steps), inputs, results, makeAllocator)) {
    if (recordings.size() >= mostRecordings)
      recordings.clear();
    recordings[key] = py::capsule(made.release(), [](void *recording) {
      delete static_cast<Recording *>(recording);
    });
  }
  return results;
}
