//===- Torch.cpp - What a launch owes to PyTorch --------------------------===//

#include "Torch.h"

#include "llvm/ADT/STLExtras.h"

using namespace quartile;
using namespace quartile::python;

template <Literal Name>
static bool askTorch() {
  py::object answer =
      checked(PyObject_CallNoArgs(imported<"torch._C", Name>().ptr()));
  return PyObject_IsTrue(answer.ptr()) != 0;
}

static PyObject *findDispatch(py::handle type) {
  return _PyType_Lookup(reinterpret_cast<PyTypeObject *>(type.ptr()),
                        interned<"__torch_dispatch__">().ptr());
}

bool python::isTorchTensor(py::handle object) {
  return findDispatch(py::type::handle_of(object)) != nullptr;
}

static bool isInsideMakeFx() {
  // Every kind of it enters a function mode, which is quicker to see.
  return askTorch<"_len_torch_function_stack">() &&
         !imported<"torch.fx.experimental.proxy_tensor", "get_proxy_mode">()()
              .is_none();
}

//===----------------------------------------------------------------------===//
// Calls of the library
//===----------------------------------------------------------------------===//

namespace {
/// The tensors among the arguments of a call.
struct CallTensors {
  void addArgument(py::handle argument) {
    if (!PyList_Check(argument.ptr()) && !PyTuple_Check(argument.ptr()))
      return addItem(argument);
    for (py::handle item : argument)
      addItem(item);
  }

  /// A scaled tensor's values speak for its block scales.
  void addItem(py::handle item) {
    if (!isInstance(item, imported<"quartile._arguments", "ScaledStorage">()))
      return add(item, /*holdsCodes=*/false);
    add(attribute<"_data">(item), /*holdsCodes=*/true);
    add(attribute<"_global_scale">(item), /*holdsCodes=*/false);
  }

  void add(py::handle object, bool holdsCodes) {
    PyObject *dispatch = findDispatch(py::type::handle_of(object));
    if (!dispatch)
      return;
    if (!first)
      first = py::reinterpret_borrow<py::object>(object);
    if (!holdsCodes)
      numbers.push_back(py::reinterpret_borrow<py::object>(object));
    hasOwnDispatch |= dispatch != findDispatch(imported<"torch", "Tensor">());
  }

  /// The others must be on its device.
  py::object first;
  /// Those that may be negated, or have a derivative.
  llvm::SmallVector<py::object, 8> numbers;
  bool hasOwnDispatch = false;
};
} // namespace

/// Whether a dispatch mode fakes, records or rewrites what this thread does.
static bool isInsideTracingMode() {
  py::handle keys = imported<"torch._C", "_TorchDispatchModeKey">();
  auto isActive = [&](const char *key) {
    return !imported<"torch._C", "_get_dispatch_mode">()(keys.attr(key))
                .is_none();
  };
  return isActive("FAKE") || isActive("PROXY") || isActive("FUNCTIONAL");
}

/// Whether a dispatch mode, a trace or a transform must see the call. A mode
/// that only watches does not take away the promise of `out=`: no allocation.
static bool isObserved(const py::dict &keywords) {
  if (askTorch<"_len_torch_dispatch_stack">() &&
      (!keywords.contains("out") || keywords["out"].is_none() ||
       isInsideTracingMode()))
    return true;
  return askTorch<"_is_tracing">() ||
         askTorch<"_are_functorch_transforms_active">() || isInsideMakeFx();
}

static bool isNegated(py::handle tensor) {
  // Looking the method up would take as long as calling it.
  static PyObject *method = nullptr;
  if (!method)
    method = attribute<"is_neg">(imported<"torch", "Tensor">()).release().ptr();
  if (!isInstance(tensor, imported<"torch", "Tensor">()))
    return false;
  return checked(PyObject_CallOneArg(method, tensor.ptr())).ptr() == Py_True;
}

std::pair<bool, py::list> python::inspectCall(const py::tuple &positional,
                                              const py::dict &keywords) {
  CallTensors tensors;
  for (py::handle argument : positional)
    tensors.addArgument(argument);
  for (auto [name, argument] : keywords)
    tensors.addArgument(argument);

  py::list followed;
  if (!tensors.first)
    return {false, followed};
  bool hasTangents =
      attribute<"_current_level">(imported<"torch.autograd", "forward_ad">())
          .cast<int>() >= 0;
  for (py::handle tensor : tensors.numbers)
    if (hasTangents || (py::bool_(attribute<"requires_grad">(tensor)) &&
                        askTorch<"is_grad_enabled">()))
      followed.append(tensor);
  return {tensors.hasOwnDispatch || isObserved(keywords) ||
              py::bool_(attribute<"is_meta">(tensors.first)) ||
              llvm::any_of(tensors.numbers, isNegated),
          followed};
}

//===----------------------------------------------------------------------===//
// Launches
//===----------------------------------------------------------------------===//

void python::requireValuesInMemory(py::handle tensor, const Array &array) {
  // Negation is lazy only in the parts of a complex tensor.
  bool isReal = array.dtype >= DType::Float16 && array.dtype <= DType::Float64;
  if (isReal && isNegated(tensor))
    throw LaunchError("the tensor is a negated view of its memory; call "
                      ".resolve_neg() on it");

  // A slice of a tensor that has no memory gives its offset as an address. No
  // offset is as large as the usual address, which saves asking for it.
  constexpr uint64_t offsetLimit = uint64_t{1} << 40;
  if (array.address >= offsetLimit || llvm::is_contained(array.shape, 0))
    return;
  auto offset = callMethod<"storage_offset">(tensor).cast<uint64_t>();
  if (array.address == offset * array.getElementBytes())
    throw LaunchError("the array has no memory");
}

void TorchTensors::add(unsigned argument, py::handle object,
                       const Array &array) {
  if (!isTorchTensor(object))
    return;
  requireValuesInMemory(object, array);
  tensors.emplace_back(argument, py::reinterpret_borrow<py::object>(object));
}

static bool isBeingRecorded() {
  // `torch.jit.trace` records an `autograd.Function` whole. Only there and in
  // inference mode are tangents turned off.
  if (askTorch<"_is_tracing">())
    return askTorch<"_is_fwd_grad_enabled">() ||
           askTorch<"is_inference_mode_enabled">();
  return isInsideMakeFx();
}

void TorchTensors::announceLaunch(llvm::ArrayRef<unsigned> written) const {
  if (tensors.empty())
    return;
  if (isBeingRecorded())
    throw LaunchError("PyTorch is tracing, and its graph would lack this "
                      "launch; wrap it in a torch.library.custom_op");
  py::list changed;
  for (const auto &[argument, tensor] : tensors)
    if (llvm::is_contained(written, argument))
      changed.append(tensor);
  if (!changed.empty())
    checked(PyObject_CallOneArg(
        imported<"torch._C", "_increment_version">().ptr(), changed.ptr()));
}
