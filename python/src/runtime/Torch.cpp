//===- Torch.cpp - What a launch owes to PyTorch --------------------------===//

#include "Torch.h"

#include "llvm/ADT/STLExtras.h"

using namespace quartile;
using namespace quartile::python;

static py::object checked(PyObject *result) {
  if (!result)
    throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

template <Literal Name>
static py::object callMethod(py::handle object) {
  return checked(
      PyObject_CallMethodNoArgs(object.ptr(), interned<Name>().ptr()));
}

template <Literal Name>
static bool askTorch() {
  return py::bool_(
      checked(PyObject_CallNoArgs(imported<"torch._C", Name>().ptr())));
}

bool python::isTorchTensor(py::handle object) {
  return _PyType_Lookup(Py_TYPE(object.ptr()),
                        interned<"__torch_dispatch__">().ptr()) != nullptr;
}

void python::requireValuesInMemory(py::handle tensor, const Array &array) {
  // Negation is lazy only in the parts of a complex tensor.
  bool isReal = array.dtype >= DType::Float16 && array.dtype <= DType::Float64;
  if (isReal && py::bool_(callMethod<"is_neg">(tensor)))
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

void TorchTensors::add(unsigned argument, py::handle array) {
  if (isTorchTensor(array))
    tensors.emplace_back(argument, py::reinterpret_borrow<py::object>(array));
}

static bool isBeingRecorded() {
  // `torch.jit.trace` records an `autograd.Function` whole. Only there and in
  // inference mode are tangents turned off.
  if (askTorch<"_is_tracing">())
    return askTorch<"_is_fwd_grad_enabled">() ||
           askTorch<"is_inference_mode_enabled">();
  // Every kind of `make_fx` enters a function mode, which is quicker to see.
  return askTorch<"_len_torch_function_stack">() &&
         !imported<"torch.fx.experimental.proxy_tensor", "get_proxy_mode">()()
              .is_none();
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
  checked(PyObject_CallOneArg(
      imported<"torch._C", "_increment_version">().ptr(), changed.ptr()));
}
