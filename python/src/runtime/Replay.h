//===- Replay.h - Repeat a function's launches without running it -*- C++ -*-=//
//
// A model calls the same few functions on arrays of the same layouts, and the
// Python of each takes longer than its kernels. So the first such call is
// recorded, and later ones only allocate, and launch with the new addresses.
//
// Expects: which launches the function makes depends only on its settings and
// on its inputs' layouts. It touches memory only by launches, writes no input,
// and returns a list of new contiguous arrays.
//
// Whatever else the launches reach is taken for a temporary. A call is not
// recorded if a kernel reads one before any has written it.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_PYTHON_RUNTIME_REPLAY_H
#define QUARTILE_PYTHON_RUNTIME_REPLAY_H

#include "Backend.h"

namespace quartile::python {

/// Tells the recording on this thread, if there is one, of a launch. `values`
/// keep its arrays alive, so that no two of them share an address.
void noteLaunch(py::handle launcher, const Arguments &arguments,
                llvm::ArrayRef<py::handle> values);

class Replayer {
public:
  /// `makeAllocator(array, None)` gives a function that makes arrays like
  /// `array`, and `makeAllocator(array, n)` one that makes n bytes beside it.
  Replayer(py::object function, py::object makeAllocator)
      : function(std::move(function)), makeAllocator(std::move(makeAllocator)) {
  }

  /// `function(settings, *inputs)`. The settings are hashable, and an input is
  /// an array or None.
  py::object call(const py::args &arguments);

private:
  py::object function;
  py::object makeAllocator;
  /// Capsules, by backend, settings and layouts.
  py::dict recordings;
};

} // namespace quartile::python

#endif // QUARTILE_PYTHON_RUNTIME_REPLAY_H
