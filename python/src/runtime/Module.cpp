//===- Module.cpp - The extension module quartile._native.runtime ---------===//

#include "Dispatch.h"
#include "Replay.h"

#include "quartile/Runtime/CudaDevice.h"

#include <pybind11/stl.h>

using namespace quartile;
using namespace quartile::python;

template <typename T>
static T unwrap(llvm::Expected<T> value) {
  if (!value)
    throw LaunchError(llvm::toString(value.takeError()));
  return std::move(*value);
}

static void setPythonError(const LaunchError &error) {
  py::set_error(imported<"quartile.errors", "LaunchError">(),
                toText(error.what()));
}

static py::str intern(const std::string &name) {
  return py::reinterpret_steal<py::str>(
      PyUnicode_InternFromString(name.c_str()));
}

static void bindArrays(py::module_ &module) {
  module.def("describe_array", [](py::handle object) -> py::object {
    std::optional<Array> array = Array::read(object);
    if (!array)
      return py::none();
    if (isTorchTensor(object))
      requireValuesInMemory(object, *array);
    auto toTuple = [](const Extents &extents) {
      return py::tuple(py::cast(std::vector(extents.begin(), extents.end())));
    };
    return py::make_tuple(toTuple(array->shape), toTuple(array->strides),
                          std::string_view(getName(array->dtype)),
                          array->device, array->address, array->readOnly);
  });
  // The same facts as a key, which is several times quicker to make and hash.
  module.def("identify_array", [](py::handle object) -> py::object {
    std::optional<Array> array = Array::read(object);
    if (!array)
      return py::none();
    llvm::SmallVector<int64_t, 16> facts = {
        static_cast<int64_t>(array->address), llvm::to_underlying(array->dtype),
        array->device, array->readOnly};
    facts.append(array->shape);
    facts.append(array->strides);
    return py::bytes(reinterpret_cast<const char *>(facts.data()),
                     facts.size_in_bytes());
  });
  module.def("inspect_call", inspectCall);
  module.def("is_dtype", [](std::string_view name) {
    return parseDType(name).has_value();
  });
}

static void bindGpus(py::module_ &module) {
  py::class_<GpuProperties>(module, "GpuProperties")
      .def_readonly("name", &GpuProperties::name)
      .def_readonly("major", &GpuProperties::major)
      .def_readonly("minor", &GpuProperties::minor)
      .def_readonly("multiprocessors", &GpuProperties::multiprocessors)
      .def_readonly("shared_bytes", &GpuProperties::sharedBytes);
  module.def("query_cuda", [] {
    CudaSystem system = unwrap(queryCudaSystem());
    return std::pair(system.driverVersion, system.gpus);
  });
  module.def("current_gpu", getCurrentGpu);
  // Like its context, the device lasts as long as the process.
  module.def("open_gpu", [](int ordinal) {
    return py::capsule(unwrap(openCudaDevice(ordinal)).release(),
                       Device::capsuleName);
  });
}

namespace {
enum class Action { Launch, Compile, LaunchOnStream };
} // namespace

/// `dispatch(kernel, grid, /, *args, **kwargs)`, with any stream after the
/// grid. Going around pybind11 saves building a tuple and a dictionary at every
/// launch.
template <Action Wanted>
static PyObject *dispatch(PyObject *capsule, PyObject *const *values,
                          Py_ssize_t count, PyObject *keywords) {
  constexpr Py_ssize_t leading = Wanted == Action::LaunchOnStream ? 3 : 2;
  try {
    if (count < leading)
      throw py::type_error("expected a kernel and a grid");
    CallArguments arguments{.positional = {values + leading, values + count}};
    if (Wanted == Action::LaunchOnStream && values[2] != Py_None) {
      arguments.stream = PyLong_AsVoidPtr(values[2]);
      if (PyErr_Occurred())
        throw py::error_already_set();
    }
    if (keywords) {
      arguments.keywords = getItems(keywords);
      arguments.keywordValues = {values + count, arguments.keywords.size()};
    }
    const auto *dispatcher =
        static_cast<const Dispatcher *>(PyCapsule_GetPointer(capsule, nullptr));
    return dispatcher
        ->call(values[0], values[1], Wanted == Action::Compile, arguments)
        .release()
        .ptr();
  } catch (const LaunchError &error) {
    setPythonError(error);
  } catch (py::error_already_set &error) {
    error.restore();
  } catch (const py::builtin_exception &error) {
    error.set_error();
  } catch (const std::exception &error) {
    py::set_error(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

template <Action Wanted>
static py::object bindDispatch(const py::capsule &dispatcher) {
  static PyMethodDef method = {
      "dispatch",
      reinterpret_cast<PyCFunction>(
          reinterpret_cast<void (*)()>(dispatch<Wanted>)),
      METH_FASTCALL | METH_KEYWORDS, nullptr};
  return checked(PyCFunction_New(&method, dispatcher.ptr()));
}

static py::tuple makeDispatchers(std::string name,
                                 std::vector<Parameter> parameters,
                                 const std::vector<std::string> &options,
                                 bool tellsAutograd) {
  py::capsule capsule(
      new Dispatcher(std::move(name), std::move(parameters),
                     llvm::to_vector(llvm::map_range(options, intern)),
                     tellsAutograd),
      [](void *dispatcher) { delete static_cast<Dispatcher *>(dispatcher); });
  return py::make_tuple(bindDispatch<Action::Launch>(capsule),
                        bindDispatch<Action::Compile>(capsule),
                        bindDispatch<Action::LaunchOnStream>(capsule));
}

static void bindLaunching(py::module_ &module) {
  py::class_<Launcher>(module, "Launcher")
      .def(py::init([](std::string_view manifest) {
        return std::make_unique<Launcher>(unwrap(Manifest::fromJSON(manifest)));
      }))
      .def("make_cooperative", &Launcher::makeCooperative)
      .def("limit_clusters", &Launcher::limitClusters)
      .def("load", [](Launcher &launcher, const py::capsule &capsule,
                      std::string_view image) {
        auto *device = static_cast<Device *>(
            PyCapsule_GetPointer(capsule.ptr(), Device::capsuleName));
        if (!device)
          throw py::error_already_set();
        DeviceError error;
        {
          py::gil_scoped_release release;
          error = launcher.load(*device, image);
        }
        return toText(error.value_or(""));
      });

  py::class_<Parameter>(module, "Parameter")
      .def(py::init([](const std::string &name, bool isConstexpr, bool onOne,
                       bool onAlignment, std::string_view dtype,
                       std::string_view pointee) {
        return Parameter{intern(name), isConstexpr,       onOne,
                         onAlignment,  parseDType(dtype), parseDType(pointee)};
      }));

  module.def("make_dispatchers", makeDispatchers);

  py::class_<Replayer>(module, "Replayer")
      .def(py::init<py::object, py::object>())
      .def("__call__", &Replayer::call);
}

PYBIND11_MODULE(runtime, module) {
  py::register_local_exception_translator([](std::exception_ptr exception) {
    try {
      std::rethrow_exception(std::move(exception));
    } catch (const LaunchError &error) {
      setPythonError(error);
    }
  });
  bindArrays(module);
  bindGpus(module);
  bindLaunching(module);
}
