//===- Array.cpp - Where a Python array's elements are --------------------===//
//
// There are three routes, none of which links to an array library: NumPy's
// structures, DLPack's C exchange table (PyTorch; no Python runs and nothing
// is allocated) and, for everything else, a DLPack capsule.
//
//===----------------------------------------------------------------------===//

#include "Array.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <pybind11/numpy.h>

#include <bit>

using namespace quartile;
using namespace quartile::python;

namespace {
struct DTypeInfo {
  llvm::StringLiteral name;
  dlpack::TypeCode code;
  unsigned bits;
};
} // namespace

/// Indexed by `DType`.
static constexpr DTypeInfo dtypes[] = {
    {"bool", dlpack::Bool, 8},
    {"int8", dlpack::Int, 8},
    {"int16", dlpack::Int, 16},
    {"int32", dlpack::Int, 32},
    {"int64", dlpack::Int, 64},
    {"uint8", dlpack::UInt, 8},
    {"uint16", dlpack::UInt, 16},
    {"uint32", dlpack::UInt, 32},
    {"uint64", dlpack::UInt, 64},
    {"float16", dlpack::Float, 16},
    {"bfloat16", dlpack::BFloat, 16},
    {"float32", dlpack::Float, 32},
    {"float64", dlpack::Float, 64},
    {"float8_e4m3fn", dlpack::Float8E4M3FN, 8},
    {"float8_e5m2", dlpack::Float8E5M2, 8},
    {"float8_e8m0fnu", dlpack::Float8E8M0FNU, 8},
    {"float4_e2m1fn_x2", dlpack::Float4E2M1FN, 8},
    {"float4_e2m1fn", dlpack::Float4E2M1FN, 4},
};

/// Looks among the types that an array can have.
template <typename Predicate>
static std::optional<DType> findDType(Predicate matches) {
  for (const DTypeInfo &info : dtypes)
    if (matches(info) && info.bits >= 8)
      return static_cast<DType>(&info - dtypes);
  return std::nullopt;
}

llvm::StringRef python::getName(DType dtype) {
  return dtypes[llvm::to_underlying(dtype)].name;
}

unsigned python::getBits(DType dtype) {
  return dtypes[llvm::to_underlying(dtype)].bits;
}

std::optional<DType> python::parseDType(llvm::StringRef name) {
  return findDType([&](const DTypeInfo &info) { return info.name == name; });
}

MemoryRange python::getSpan(uint64_t address, unsigned elementBytes,
                            llvm::ArrayRef<int64_t> shape,
                            llvm::ArrayRef<int64_t> strides) {
  MemoryRange range{address, address + elementBytes};
  for (auto [extent, stride] : llvm::zip_equal(shape, strides)) {
    if (extent == 0)
      return {address, address};
    uint64_t reach = llvm::SaturatingMultiply<uint64_t>(
        extent - 1, llvm::SaturatingMultiply<uint64_t>(
                        llvm::AbsoluteValue(stride), elementBytes));
    if (stride < 0)
      range.begin -= std::min(reach, range.begin);
    else
      range.end = llvm::SaturatingAdd(range.end, reach);
  }
  return range;
}

MemoryRange Array::getRange() const {
  MemoryRange range = getSpan(address, getElementBytes(), shape, strides);
  range.readOnly = readOnly;
  return range;
}

void *StreamSource::get() const {
  void *current = stream;
  if (api && api->getCurrentStream(dlpack::Cuda, device, &current) != 0)
    throw py::error_already_set();
  return current;
}

[[noreturn]] static void refuseDType(py::handle array) {
  auto name = py::str(py::getattr(array, "dtype", py::str("unknown")));
  throw LaunchError("arrays of dtype " + std::string(name) +
                    " are not supported");
}

static DType readNumpyDType(const py::array &array) {
  // NumPy computes a dtype's name in Python.
  static llvm::DenseMap<int, DType> byNumber;
  py::dtype type = array.dtype();
  if (type.byteorder() == '>')
    refuseDType(array);
  if (auto known = byNumber.find(type.num()); known != byNumber.end())
    return known->second;
  std::optional<DType> dtype =
      parseDType(attribute<"name">(type).cast<std::string>());
  if (!dtype)
    refuseDType(array);
  return byNumber[type.num()] = *dtype;
}

static void readNumpy(const py::array &source, Array &array) {
  array.address = reinterpret_cast<uintptr_t>(source.data());
  array.dtype = readNumpyDType(source);
  array.readOnly = !source.writeable();
  array.shape.assign(source.shape(), source.shape() + source.ndim());
  for (py::ssize_t bytes : llvm::ArrayRef(source.strides(), source.ndim())) {
    if (bytes % source.itemsize() != 0)
      throw LaunchError("a stride of " + llvm::Twine(bytes) +
                        " bytes is not a whole number of elements");
    array.strides.push_back(bytes / source.itemsize());
  }
}

static void readTensor(const dlpack::Tensor &tensor, py::handle object,
                       Array &array) {
  array.address = reinterpret_cast<uintptr_t>(tensor.data) + tensor.byteOffset;

  unsigned lanes = tensor.typeCode == dlpack::Float4E2M1FN ? 2 : 1;
  std::optional<DType> dtype = findDType([&](const DTypeInfo &info) {
    return info.code == tensor.typeCode && info.bits == tensor.bits * lanes;
  });
  if (!dtype || tensor.lanes != lanes)
    refuseDType(object);
  array.dtype = *dtype;

  if (llvm::is_contained({dlpack::Cuda, dlpack::CudaManaged},
                         tensor.deviceType))
    array.device = tensor.deviceId;
  else if (!llvm::is_contained({dlpack::Cpu, dlpack::CudaHost},
                               tensor.deviceType))
    throw LaunchError("the array is neither on the host nor on a CUDA GPU");

  for (int axis = 0; axis < tensor.rank; ++axis) {
    array.shape.push_back(tensor.shape[axis]);
    array.strides.push_back(tensor.strides ? tensor.strides[axis] : 1);
  }
  if (!tensor.strides)
    for (int axis = tensor.rank - 1; axis > 0; --axis)
      array.strides[axis - 1] = array.strides[axis] * array.shape[axis];
  if (array.address == 0 && !llvm::is_contained(array.shape, 0))
    throw LaunchError("the array has no memory");
}

static const dlpack::ExchangeApi *findExchangeApi(py::handle object) {
  // The look-up is cached by the type, and raises nothing when it misses.
  PyObject *capsule = _PyType_Lookup(
      Py_TYPE(object.ptr()), interned<"__dlpack_c_exchange_api__">().ptr());
  if (!capsule)
    return nullptr;
  const auto *api = static_cast<const dlpack::ExchangeApi *>(
      PyCapsule_GetPointer(capsule, "dlpack_exchange_api"));
  if (!api)
    PyErr_Clear();
  while (api && api->version.major != 1)
    api = api->olderVersion;
  return api && api->borrow ? api : nullptr;
}

static void borrow(py::handle object, const dlpack::ExchangeApi &api,
                   Array &array) {
  dlpack::Tensor tensor{.deviceType = dlpack::Cpu};
  if (api.borrow(object.ptr(), &tensor) != 0) {
    auto reason = std::string(py::str(py::error_already_set().value()));
    throw LaunchError("cannot reach the array's memory: " +
                      llvm::StringRef(reason).split('\n').first);
  }
  readTensor(tensor, object, array);
  array.streamSource = {.api = &api, .device = array.device};
}

static void readCapsule(py::handle object, const StreamSource *consumer,
                        Array &array) {
  py::object wanted = py::none();
  if (consumer)
    wanted = py::make_tuple(consumer->device,
                            reinterpret_cast<uintptr_t>(consumer->get()));
  auto [capsule, stream] =
      imported<"quartile._arrays", "export_dlpack">()(object, wanted)
          .cast<std::pair<py::capsule, uintptr_t>>();
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned")) {
    const auto *managed = capsule.get_pointer<dlpack::VersionedTensor>();
    readTensor(managed->tensor, object, array);
    array.readOnly = managed->flags & dlpack::VersionedTensor::readOnlyFlag;
  } else if (PyCapsule_IsValid(capsule.ptr(), "dltensor")) {
    readTensor(*capsule.get_pointer<dlpack::Tensor>(), object, array);
  } else {
    throw LaunchError("__dlpack__ did not return a DLPack capsule");
  }
  array.streamSource = {.stream = std::bit_cast<void *>(stream),
                        .device = array.device};
  array.owner = std::move(capsule);
}

std::optional<Array> Array::read(py::handle object,
                                 const StreamSource *consumer) {
  // It is filled in place: moving an array takes as long as reading it.
  std::optional<Array> array;
  if (py::isinstance<py::array>(object)) {
    readNumpy(py::reinterpret_borrow<py::array>(object), array.emplace());
    return array;
  }
  if (const dlpack::ExchangeApi *api = findExchangeApi(object)) {
    borrow(object, *api, array.emplace());
    // Borrowing orders nothing, so it serves only the library's own stream.
    if (!consumer || consumer->api == api ||
        consumer->device != array->device ||
        consumer->get() == array->streamSource.get())
      return array;
    array.reset();
  }
  if (py::hasattr(py::type::handle_of(object), interned<"__dlpack__">()))
    readCapsule(object, consumer, array.emplace());
  return array;
}
