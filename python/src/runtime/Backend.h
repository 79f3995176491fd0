//===- Backend.h - Where a launch runs --------------------------*- C++ -*-===//

#ifndef QUARTILE_PYTHON_RUNTIME_BACKEND_H
#define QUARTILE_PYTHON_RUNTIME_BACKEND_H

#include "Array.h"

#include "quartile/Runtime/Launcher.h"

namespace quartile::python {

/// A `Backend` of Python, with those of its frozen fields that a launch reads.
struct Backend {
  explicit Backend(const py::object &object);

  /// That of arrays on `device`, or of a launch without arrays.
  static Backend select(std::optional<int> device, bool compileOnly);

  /// Throws the backend's own kind of error.
  void launch(Launcher &launcher, const Arguments &arguments,
              void *stream) const;

  py::object object;
  py::object key;
  unsigned multiprocessors;
  uint64_t seed;
  bool launches;
};

/// The value of QUARTILE_DUMP_DIR, or null.
py::handle findDumpFolder();

} // namespace quartile::python

#endif // QUARTILE_PYTHON_RUNTIME_BACKEND_H
