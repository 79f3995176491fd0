//===- Backend.cpp - Where a launch runs ----------------------------------===//

#include "Backend.h"

#include "llvm/ADT/ScopeExit.h"

#include <pybind11/stl.h>

#include <map>

using namespace quartile;
using namespace quartile::python;

static bool isBackendChosen() {
  PyObject *chosen = nullptr;
  PyContextVar_Get(imported<"quartile._runtime.backend", "_chosen">().ptr(),
                   Py_None, &chosen);
  return !checked(chosen).is_none();
}

Backend::Backend(const py::object &object)
    : object(object), key(attribute<"key">(object)),
      multiprocessors(attribute<"multiprocessors">(object).cast<unsigned>()),
      seed(attribute<"seed">(object).cast<uint64_t>()),
      launches(attribute<"launches">(object).cast<bool>()) {}

Backend Backend::select(std::optional<int> device, bool compileOnly) {
  auto askPython = [&] {
    return Backend(
        imported<"quartile._runtime.backend", "select">()(device, compileOnly));
  };
  if (!device || *device == Array::host || isBackendChosen())
    return askPython();
  // A GPU keeps its backend. The map is never destroyed, as Python ends first.
  static auto &gpus = *new std::map<int, Backend>;
  auto known = gpus.find(*device);
  if (known == gpus.end())
    known = gpus.emplace(*device, askPython()).first;
  return known->second;
}

void Backend::launch(Launcher &launcher, const Arguments &arguments,
                     void *stream) const {
  DeviceError error;
  {
    // pybind11's own guard looks its internals up first.
    llvm::scope_exit relock(
        [state = PyEval_SaveThread()] { PyEval_RestoreThread(state); });
    error = launcher.launch(arguments, stream, seed);
  }
  // An interrupted simulator leaves its KeyboardInterrupt pending.
  if (error && !PyErr_Occurred())
    py::set_error(object.attr("error"), toText(*error));
  if (PyErr_Occurred())
    throw py::error_already_set();
}

// `os.environ` keeps its entries in this dictionary, which is quicker to search
// than the list that `getenv` walks.
py::handle python::findDumpFolder() {
  static PyObject *name = PyBytes_FromString("QUARTILE_DUMP_DIR");
  return PyDict_GetItem(imported<"posix", "environ">().ptr(), name);
}
