//===- Module.cpp - The extension module quartile._native.runtime ---------===//

#include "Dispatch.h"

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

static py::str intern(const std::string &name) {
  return py::reinterpret_steal<py::str>(
      PyUnicode_InternFromString(name.c_str()));
}

static void bindArrays(py::module_ &module) {
  module.def("describe_array", [](py::handle object) -> py::object {
    std::optional<Array> array = Array::read(object);
    if (!array)
      return py::none();
    auto toTuple = [](const Extents &extents) {
      return py::tuple(py::cast(std::vector(extents.begin(), extents.end())));
    };
    return py::make_tuple(toTuple(array->shape), toTuple(array->strides),
                          std::string_view(getName(array->dtype)),
                          array->device, array->address, array->readOnly);
  });
  module.def("is_dtype", [](std::string_view name) {
    return parseDType(name).has_value();
  });
}

static void bindGpus(py::module_ &module) {
  py::class_<GpuProperties>(module, "GpuProperties")
      .def_readonly("name", &GpuProperties::name)
      .def_readonly("major", &GpuProperties::major)
      .def_readonly("minor", &GpuProperties::minor)
      .def_readonly("multiprocessors", &GpuProperties::multiprocessors);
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

static void bindLaunching(py::module_ &module) {
  py::class_<Launcher>(module, "Launcher")
      .def(py::init([](std::string_view manifest) {
        return std::make_unique<Launcher>(unwrap(Manifest::fromJSON(manifest)));
      }))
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
      .def(py::init([](const std::string &name, bool isConstexpr,
                       bool specialize, std::string_view dtype) {
        return Parameter{intern(name), isConstexpr, specialize,
                         parseDType(dtype)};
      }));

  py::class_<Dispatcher>(module, "Dispatcher")
      .def(py::init([](std::string name, std::vector<Parameter> parameters,
                       const std::vector<std::string> &options) {
        return Dispatcher(std::move(name), std::move(parameters),
                          llvm::to_vector(llvm::map_range(options, intern)));
      }))
      .def("call", &Dispatcher::call);
}

PYBIND11_MODULE(runtime, module) {
  py::register_local_exception_translator([](std::exception_ptr exception) {
    try {
      std::rethrow_exception(std::move(exception));
    } catch (const LaunchError &error) {
      py::set_error(imported<"quartile.errors", "LaunchError">(), error.what());
    }
  });
  bindArrays(module);
  bindGpus(module);
  bindLaunching(module);
}
