//===- Signature.h - What a launch is specialised on ------------*- C++ -*-===//
//
// The classes of `quartile._signature`, in a form that costs next to nothing
// to build and compare. They become Python objects only for a compilation.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_PYTHON_RUNTIME_SIGNATURE_H
#define QUARTILE_PYTHON_RUNTIME_SIGNATURE_H

#include "Array.h"

namespace quartile::python {

/// Arguments are written in postfix order: the parts, then what joins them.
class Signature {
public:
  void addScalar(DType dtype, unsigned divisibility) {
    nodes.push_back({Kind::Scalar, dtype, divisibility});
  }
  void addKnownScalar(DType dtype, unsigned value) {
    nodes.push_back({Kind::KnownScalar, dtype, value});
  }
  void addPointer(DType dtype, unsigned alignment) {
    nodes.push_back({Kind::Pointer, dtype, alignment});
  }
  /// A `Constant` argument.
  void addConstant(py::handle value);
  /// A field that holds `value` itself.
  void addField(py::handle value) {
    if (value.is_none())
      nodes.push_back({Kind::None, {}, 0});
    else
      addObject(value);
  }

  /// Each of these replaces the last entries by one.
  void joinTuple(unsigned count) { nodes.push_back({Kind::Tuple, {}, count}); }
  void joinGroup() { nodes.push_back({Kind::Group, {}, 2}); }
  void joinView() { nodes.push_back({Kind::View, {}, 3}); }
  void joinDescriptor() { nodes.push_back({Kind::Descriptor, {}, 3}); }
  void joinScaled() { nodes.push_back({Kind::Scaled, {}, 7}); }

  /// Makes the key depend on `value`, without adding an entry.
  void addToKey(py::handle value, unsigned depth = 0);

  /// A hashable object, equal for equal signatures. `numbers` is the plain part
  /// of an earlier key, which is kept, with its hash, if it is still right.
  py::object getKey(py::bytes &numbers) const;

  /// The entries, as objects of `quartile._signature`.
  py::list describe() const;

  /// How deep tuples and lists may nest in an argument.
  static constexpr unsigned maxDepth = 32;

private:
  enum class Kind : uint16_t {
    Scalar,
    KnownScalar,
    Pointer,
    None,
    Object,
    Constant,
    Tuple,
    Group,
    View,
    Descriptor,
    Scaled,
  };

  /// Compared as bytes, so it has no padding.
  struct Node {
    Kind kind;
    DType dtype;
    uint32_t number;
  };

  void addObject(py::handle value);

  llvm::SmallVector<Node, 128> nodes;
  llvm::SmallVector<py::object, 16> fields;
  /// The fields' values: in words if they are numbers or sequences of them,
  /// where Python would take 1, 1.0 and True for equal; else as objects.
  llvm::SmallVector<int64_t, 64> keyWords;
  llvm::SmallVector<py::object, 8> keyObjects;
};

} // namespace quartile::python

#endif // QUARTILE_PYTHON_RUNTIME_SIGNATURE_H
