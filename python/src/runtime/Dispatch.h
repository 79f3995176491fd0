//===- Dispatch.h - From a call in Python to a running kernel ---*- C++ -*-===//

#ifndef QUARTILE_PYTHON_RUNTIME_DISPATCH_H
#define QUARTILE_PYTHON_RUNTIME_DISPATCH_H

#include "Specializer.h"

namespace quartile::python {

/// The arguments of a Python call, as the vectorcall protocol passes them.
struct CallArguments {
  llvm::ArrayRef<PyObject *> positional;
  llvm::ArrayRef<PyObject *> keywords;
  llvm::ArrayRef<PyObject *> keywordValues;
  /// On a GPU, replaces the stream of the first array.
  std::optional<void *> stream;
};

/// Calls one kernel. It refers to nothing that refers back to the kernel, so
/// the garbage collector need not know about it.
class Dispatcher {
public:
  Dispatcher(std::string name, std::vector<Parameter> parameters,
             llvm::SmallVector<py::str> options, bool tellsAutograd)
      : name(std::move(name)), parameters(std::move(parameters)),
        options(std::move(options)), tellsAutograd(tellsAutograd) {}

  /// Finds or compiles the variant of `kernel` for these arguments, launches
  /// it unless `compileOnly`, and returns it as a `CompiledKernel`.
  py::object call(py::handle kernel, py::handle grid, bool compileOnly,
                  const CallArguments &arguments) const;

private:
  /// A value for each parameter, then one for each option (None if absent).
  using Values = llvm::SmallVector<py::handle, 32>;

  /// What the last call found, which saves the next one some look-ups.
  struct Memo {
    Launcher &getLauncher(py::handle variant);

    py::bytes keyNumbers;
    py::object launcherObject;
    Launcher *launcher = nullptr;
  };

  Values bind(py::handle kernel, const CallArguments &arguments) const;
  GridSize readGrid(py::handle grid, const Values &values) const;
  py::object run(py::handle kernel, py::handle grid, bool compileOnly,
                 const Values &values, std::optional<void *> stream) const;

  std::string name;
  std::vector<Parameter> parameters;
  /// The keywords of launch options, interned.
  llvm::SmallVector<py::str> options;
  /// Whether a launch raises the versions of the tensors that it writes.
  bool tellsAutograd;
  /// For the variant before any advice, and the one after.
  mutable std::array<Memo, 2> memos;
};

} // namespace quartile::python

#endif // QUARTILE_PYTHON_RUNTIME_DISPATCH_H
