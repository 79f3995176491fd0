//===- Support.h - Reaching Python from the launcher ------------*- C++ -*-===//

#ifndef QUARTILE_PYTHON_RUNTIME_SUPPORT_H
#define QUARTILE_PYTHON_RUNTIME_SUPPORT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Twine.h"

#include <pybind11/pybind11.h>

#include <algorithm>
#include <stdexcept>

namespace quartile::python {

namespace py = pybind11;

/// Reaches Python as `quartile.LaunchError`.
struct LaunchError : std::runtime_error {
  explicit LaunchError(const llvm::Twine &message)
      : std::runtime_error(message.str()) {}
};

/// A string literal as a template argument.
template <size_t Size>
struct Literal {
  constexpr Literal(const char (&literal)[Size]) {
    std::copy_n(literal, Size, text);
  }
  char text[Size];
};
template <size_t Size>
Literal(const char (&)[Size]) -> Literal<Size>;

// The next two functions cache under the GIL rather than behind a guarded
// static, on which an import that releases the GIL could deadlock.

/// An interned string: looking an attribute up by it hashes nothing.
template <Literal Name>
py::handle interned() {
  static PyObject *string = nullptr;
  if (!string)
    string = PyUnicode_InternFromString(Name.text);
  return string;
}

/// A member of a module, imported on first use.
template <Literal Module, Literal Name>
py::handle imported() {
  static PyObject *member = nullptr;
  if (!member)
    member = py::object(py::module_::import(Module.text).attr(Name.text))
                 .release()
                 .ptr();
  return member;
}

template <Literal Name>
py::object attribute(py::handle object) {
  return py::getattr(object, interned<Name>());
}

/// Takes over what a call to Python's C API returns.
inline py::object checked(PyObject *result) {
  if (!result)
    throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

template <Literal Name>
py::object callMethod(py::handle object) {
  return checked(
      PyObject_CallMethodNoArgs(object.ptr(), interned<Name>().ptr()));
}

inline bool isInstance(py::handle object, py::handle type) {
  return PyObject_TypeCheck(object.ptr(),
                            reinterpret_cast<PyTypeObject *>(type.ptr()));
}

/// Valid while `string` lives. Unlike pybind11's cast, this allocates nothing.
inline llvm::StringRef asStringRef(py::handle string) {
  Py_ssize_t size = 0;
  const char *text = PyUnicode_AsUTF8AndSize(string.ptr(), &size);
  if (!text)
    throw py::error_already_set();
  return {text, static_cast<size_t>(size)};
}

/// The items of a tuple or list, valid until Python code next runs.
inline llvm::ArrayRef<PyObject *> getItems(py::handle sequence) {
  return {PySequence_Fast_ITEMS(sequence.ptr()),
          static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence.ptr()))};
}

/// A message may quote a file, whose bytes need not be UTF-8.
inline py::str toText(std::string_view message) {
  return py::reinterpret_steal<py::str>(PyUnicode_DecodeUTF8(
      message.data(), static_cast<Py_ssize_t>(message.size()), "replace"));
}

inline const char *typeName(py::handle object) {
  return Py_TYPE(object.ptr())->tp_name;
}

} // namespace quartile::python

#endif // QUARTILE_PYTHON_RUNTIME_SUPPORT_H
