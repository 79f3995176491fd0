//===- Dispatch.cpp - From a call in Python to a running kernel -----------===//
//
// Bind the arguments, specialise on them, look the variant up, follow failed
// guards to a variant that assumes less, follow its advice to one that suits
// the grid, and launch. With arrays on a GPU, Python runs only to compile and
// to load.
//
//===----------------------------------------------------------------------===//

#include "Dispatch.h"
#include "Replay.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <pybind11/stl.h>

using namespace quartile;
using namespace quartile::python;

template <typename Range>
static std::optional<size_t> findKeyword(Range &&names, py::handle keyword) {
  // Keywords are interned unless they were computed, so identity comes first.
  for (auto [index, name] : llvm::enumerate(names))
    if (name.is(keyword))
      return index;
  if (PyUnicode_CHECK_INTERNED(keyword.ptr()))
    return std::nullopt;
  for (auto [index, name] : llvm::enumerate(names))
    if (name.equal(keyword))
      return index;
  return std::nullopt;
}

Dispatcher::Values Dispatcher::bind(py::handle kernel,
                                    const CallArguments &arguments) const {
  llvm::ArrayRef<PyObject *> args = arguments.positional;
  size_t count = parameters.size();
  if (args.size() > count)
    throw LaunchError("expected at most " + llvm::Twine(count) +
                      " positional arguments, got " + llvm::Twine(args.size()));
  Values values(args.begin(), args.end());
  values.resize(count);
  values.resize(count + options.size(), Py_None);

  auto names = llvm::map_range(parameters, [](const Parameter &parameter) {
    return py::handle(parameter.name);
  });
  for (auto [keyword, value] :
       llvm::zip_equal(arguments.keywords, arguments.keywordValues)) {
    // As in Triton, a parameter that is named after an option sets it too.
    std::optional<size_t> parameter = findKeyword(names, keyword);
    std::optional<size_t> option = findKeyword(options, keyword);
    if (!parameter && !option) {
      auto known = llvm::map_range(
          options, [](const py::str &option) { return std::string(option); });
      throw LaunchError(std::string(py::repr(keyword)) +
                        " is neither a parameter nor a supported option (" +
                        llvm::join(known, ", ") + ")");
    }
    if (parameter && values[*parameter])
      throw LaunchError("argument " + std::string(py::repr(keyword)) +
                        " is given twice");
    if (parameter)
      values[*parameter] = value;
    if (option)
      values[count + *option] = value;
  }

  for (auto [parameter, value] : llvm::zip(parameters, values)) {
    if (!value)
      value = PyDict_GetItem(attribute<"_defaults">(kernel).ptr(),
                             parameter.name.ptr());
    if (!value)
      throw LaunchError("argument '" + std::string(parameter.name) +
                        "' is missing");
  }
  return values;
}

GridSize Dispatcher::readGrid(py::handle grid, const Values &values) const {
  auto extents = py::reinterpret_borrow<py::object>(grid);
  if (PyCallable_Check(grid.ptr())) {
    py::dict named;
    for (auto [option, value] :
         llvm::zip(options, llvm::drop_begin(values, parameters.size())))
      if (!value.is_none())
        named[option] = value;
    for (auto [parameter, value] : llvm::zip(parameters, values))
      named[parameter.name] = value;
    extents = grid(named);
  }

  auto refuse = [&] {
    return LaunchError("the grid must be a tuple of one to three integers, "
                       "none negative, but it is " +
                       std::string(py::repr(extents)));
  };
  GridSize result = {1, 1, 1};
  if (!PyTuple_Check(extents.ptr()) && !PyList_Check(extents.ptr()))
    throw refuse();
  size_t rank = 0;
  for (py::handle extent : py::tuple(extents)) {
    Py_ssize_t programs = PyNumber_AsSsize_t(extent.ptr(), /*exc=*/nullptr);
    if (programs < 0 || rank == result.size()) {
      PyErr_Clear();
      throw refuse();
    }
    result[rank++] = programs;
  }
  if (rank == 0)
    throw refuse();
  return result;
}

/// Whether the globals that a variant was compiled with still have the values
/// that they had. A binding is (dictionary or object, name, value).
static bool areCurrent(py::handle bindings) {
  return llvm::all_of(getItems(bindings), [](py::handle binding) {
    py::handle holder = PyTuple_GET_ITEM(binding.ptr(), 0);
    py::handle name = PyTuple_GET_ITEM(binding.ptr(), 1);
    py::handle value = PyTuple_GET_ITEM(binding.ptr(), 2);
    if (PyDict_Check(holder.ptr()))
      return value.ptr() == PyDict_GetItem(holder.ptr(), name.ptr());
    return value.is(py::getattr(holder, name, py::handle()));
  });
}

namespace {
/// The fields of the named tuple `jit._Variant`, in order.
enum class VariantField { Compiled, Launcher, Bindings };
} // namespace

static py::handle getField(py::handle variant, VariantField field) {
  return getItems(variant)[llvm::to_underlying(field)];
}

static py::object lookUp(py::handle variants, py::handle key) {
  PyObject *variant = PyDict_GetItemWithError(variants.ptr(), key.ptr());
  if (!variant && PyErr_Occurred())
    throw py::error_already_set();
  if (!variant || !areCurrent(getField(variant, VariantField::Bindings)))
    return {};
  return py::reinterpret_borrow<py::object>(variant);
}

Launcher &Dispatcher::Memo::getLauncher(py::handle variant) {
  py::handle object = getField(variant, VariantField::Launcher);
  if (object.is(launcherObject))
    return *launcher;
  Launcher *found = &object.cast<Launcher &>();
  launcher = found;
  launcherObject = py::reinterpret_borrow<py::object>(object);
  return *found;
}

static void launch(Launcher &launcher, const Backend &backend,
                   Specializer &specializer, std::optional<void *> chosen) {
  void *stream = nullptr;
  if (specializer.device == Array::host)
    specializer.pointers.openSharedStorages(specializer.arguments);
  else if (chosen)
    stream = *chosen;
  else if (specializer.device)
    stream = specializer.streamSource.get();
  else
    stream = PyLong_AsVoidPtr(backend.object.attr("current_stream")().ptr());
  backend.launch(launcher, specializer.arguments, stream);
}

static void addOption(Signature &signature, py::handle value) {
  if (!value.is_none() && PyDict_Check(value.ptr()))
    signature.addField(checked(PyDict_Items(value.ptr())));
  else
    signature.addField(value);
}

/// The variables of the environment that change what a kernel computes.
static void addEnvironment(Signature &signature) {
  static const std::array names = {
      PyBytes_FromString("TRITON_DEBUG"),
      PyBytes_FromString("TRITON_F32_DEFAULT"),
      PyBytes_FromString("TRITON_LIBDEVICE_PATH"),
      PyBytes_FromString("TRITON_DEFAULT_FP_FUSION"),
      PyBytes_FromString("TRITON_FORCE_DISABLE_FP_FUSION")};
  py::handle environment = imported<"posix", "environ">();
  for (PyObject *name : names) {
    if (PyObject *value = PyDict_GetItem(environment.ptr(), name)) {
      signature.addToKey(name);
      signature.addToKey(value);
    }
  }
}

py::object Dispatcher::run(py::handle kernel, py::handle grid, bool compileOnly,
                           const Values &values,
                           std::optional<void *> stream) const {
  Specializer specializer(compileOnly);
  // A grid function may run any code, so it goes before the arrays are read.
  bool hasGrid = !grid.is_none() || !compileOnly;
  try {
    if (hasGrid)
      specializer.arguments.grid = readGrid(grid, values);
  } catch (const std::exception &) {
    // Compiling needs no grid, and its arguments may be mere dtypes.
    if (!compileOnly)
      throw;
    hasGrid = false;
  }

  Signature &signature = specializer.signature;
  for (auto [parameter, value] : llvm::zip(parameters, values))
    specializer.add(parameter, value);
  for (py::handle option : llvm::drop_begin(values, parameters.size()))
    addOption(signature, option);
  addEnvironment(signature);

  Backend backend = Backend::select(specializer.device, compileOnly);
  signature.addToKey(backend.key);
  // A variant is dumped when it is made, so a new folder needs a new variant.
  if (py::handle folder = findDumpFolder())
    signature.addToKey(folder);

  py::object variants = attribute<"_variants">(kernel);
  bool noTma = false;
  bool unguarded = false;
  bool mayAlias = false;
  Advice advice;
  while (true) {
    Memo &memo = memos[advice ? 1 : 0];
    py::object key = signature.getKey(memo.keyNumbers);
    py::object variant = lookUp(variants, key);
    if (!variant) {
      variant = kernel.attr("_make_variant")(
          signature.describe(), backend.object, noTma, unguarded, mayAlias,
          advice.persistent, advice.splits, advice.residents);
      variants[key] = variant;
    }

    Launcher &launcher = memo.getLauncher(variant);
    const Arguments &arguments = specializer.arguments;
    if (launcher.getManifest().arguments.size() != arguments.values.size())
      throw LaunchError("the manifest does not match the kernel's signature");
    FailedGuards failed = launcher.checkGuards(arguments);
    failed.needsMayAlias =
        failed.needsMayAlias || specializer.pointers.mayMeet(
                                    launcher.getManifest().disjoint, arguments);
    if (failed) {
      if ((failed.needsNoTma && unguarded) ||
          (failed.needsMayAlias && mayAlias))
        throw LaunchError("no variant of the kernel suits these arguments");
      unguarded |= failed.needsNoTma && noTma;
      noTma |= failed.needsNoTma;
      mayAlias |= failed.needsMayAlias;
      // Advice holds only for the variant that gave it.
      advice = {};
      signature.addToKey(py::make_tuple(noTma, unguarded, mayAlias));
      continue;
    }
    if (hasGrid && !advice) {
      advice = launcher.advise(arguments, backend.multiprocessors);
      if (advice) {
        signature.addToKey(py::int_(advice.splits));
        signature.addToKey(py::int_(advice.residents));
        continue;
      }
    }

    if (!compileOnly) {
      if (DeviceError error = launcher.checkGrid(arguments.grid))
        throw LaunchError(*error);
      if (!launcher.isLoaded())
        backend.object.attr("load")(getField(variant, VariantField::Compiled),
                                    getField(variant, VariantField::Launcher));
    }
    if (!compileOnly && backend.launches) {
      llvm::ArrayRef<unsigned> written = launcher.getManifest().written;
      specializer.torchTensors.announceLaunch(
          tellsAutograd ? written : llvm::ArrayRef<unsigned>());
      launch(launcher, backend, specializer, stream);
      noteLaunch(getField(variant, VariantField::Launcher), arguments, values);
    }
    return py::reinterpret_borrow<py::object>(
        getField(variant, VariantField::Compiled));
  }
}

py::object Dispatcher::call(py::handle kernel, py::handle grid,
                            bool compileOnly,
                            const CallArguments &arguments) const {
  try {
    return run(kernel, grid, compileOnly, bind(kernel, arguments),
               arguments.stream);
  } catch (const LaunchError &error) {
    throw LaunchError(name + ": " + error.what());
  }
}
