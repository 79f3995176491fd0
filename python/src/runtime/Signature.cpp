//===- Signature.cpp - What a launch is specialised on --------------------===//

#include "Signature.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallString.h"

#include <bit>

using namespace quartile;
using namespace quartile::python;

void Signature::addObject(py::handle value) {
  nodes.push_back({Kind::Object, {}, static_cast<uint32_t>(fields.size())});
  fields.push_back(py::reinterpret_borrow<py::object>(value));
  addToKey(value);
}

void Signature::addConstant(py::handle value) {
  addField(value);
  nodes.push_back({Kind::Constant, {}, 1});
}

void Signature::addToKey(py::handle value, unsigned depth) {
  enum Tag : uint8_t { None, Bool, Int, Float, Tuple, List, Object };
  PyObject *object = value.ptr();
  if (value.is_none())
    return keyWords.push_back(None);
  if (PyBool_Check(object))
    return keyWords.append({Bool, object == Py_True});
  if (PyFloat_CheckExact(object))
    return keyWords.append(
        {Float, std::bit_cast<int64_t>(PyFloat_AS_DOUBLE(object))});
  if (PyLong_CheckExact(object)) {
    int overflow = 0;
    int64_t integer = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!overflow)
      return keyWords.append({Int, integer});
  }
  if (PyTuple_CheckExact(object) || PyList_CheckExact(object)) {
    if (depth == maxDepth)
      throw LaunchError("sequences nest too deeply");
    keyWords.append({PyList_CheckExact(object) ? List : Tuple,
                     static_cast<int64_t>(py::len(value))});
    for (py::handle item : value)
      addToKey(item, depth + 1);
    return;
  }

  if (PyObject_Hash(object) == -1) {
    PyErr_Clear();
    throw LaunchError(llvm::Twine("a compile-time value must be hashable, "
                                  "but this one is a ") +
                      typeName(value));
  }
  keyWords.push_back(Object);
  keyObjects.push_back(py::type::of(value));
  keyObjects.push_back(py::reinterpret_borrow<py::object>(value));
}

template <typename T>
static llvm::StringRef asBytes(llvm::ArrayRef<T> items) {
  static_assert(std::has_unique_object_representations_v<T>);
  return {reinterpret_cast<const char *>(items.data()),
          items.size() * sizeof(T)};
}

py::object Signature::getKey(py::bytes &numbers) const {
  uint64_t count = nodes.size();
  llvm::SmallString<1024> text({asBytes<uint64_t>(count), asBytes<Node>(nodes),
                                asBytes<int64_t>(keyWords)});
  if (text != llvm::StringRef(std::string_view(numbers)))
    numbers = py::bytes(text.data(), text.size());
  if (keyObjects.empty())
    return numbers;
  py::tuple key(1 + keyObjects.size());
  key[0] = numbers;
  for (auto [index, object] : llvm::enumerate(keyObjects))
    key[1 + index] = object;
  return key;
}

py::list Signature::describe() const {
  py::module_ classes = py::module_::import("quartile._signature");
  py::list stack;
  auto pop = [&](size_t count) {
    py::tuple parts(count);
    while (count != 0)
      parts[--count] = stack.attr("pop")();
    return parts;
  };

  for (auto [kind, dtype, number] : nodes) {
    std::string_view type = getName(dtype);
    auto join = [&, count = number](const char *name) {
      stack.append(classes.attr(name)(*pop(count)));
    };
    switch (kind) {
    case Kind::Scalar:
      stack.append(classes.attr("Scalar")(type, number));
      break;
    case Kind::KnownScalar:
      stack.append(classes.attr("Scalar")(type, 1, number));
      break;
    case Kind::Pointer:
      stack.append(classes.attr("Pointer")(type, number));
      break;
    case Kind::None:
      stack.append(py::none());
      break;
    case Kind::Object:
      stack.append(fields[number]);
      break;
    case Kind::Tuple:
      stack.append(pop(number));
      break;
    case Kind::Constant:
      join("Constant");
      break;
    case Kind::Group:
      join("Group");
      break;
    case Kind::View:
      join("View");
      break;
    case Kind::Descriptor:
      join("Descriptor");
      break;
    case Kind::Scaled:
      join("Scaled");
      break;
    }
  }
  return stack;
}
