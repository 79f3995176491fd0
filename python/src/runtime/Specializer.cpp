//===- Specializer.cpp - Split arguments into signature and values --------===//
//
// Each fact that is specialised on doubles the variants that a program may
// need, so there are few: what decides whether 16-byte accesses are possible,
// and whether a scaled tensor ends inside a scale atom.
//
// Arrays are read afresh at each launch, since their owners may move them.
//
//===----------------------------------------------------------------------===//

#include "Specializer.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <bit>

using namespace quartile;
using namespace quartile::python;

static constexpr unsigned vectorBytes = 16;
/// Blackwell has loads of FP4 that need rows to be aligned to this.
static constexpr unsigned sectorBytes = 32;
static constexpr unsigned atomRows = 128;
static constexpr unsigned atomColumns = 4;
static constexpr unsigned atomBytes = atomRows * atomColumns;
static constexpr int64_t packedRows = 16;
static constexpr int64_t packedDepth = 64;

template <Literal Name>
static py::handle fromArguments() {
  return imported<"quartile._arguments", Name>();
}

static unsigned getVectorElements(DType dtype) {
  return 8 * vectorBytes / getBits(dtype);
}

/// The first of `candidates` that divides `value`, or 1.
static unsigned getDivisibility(uint64_t value,
                                std::initializer_list<unsigned> candidates) {
  for (unsigned powerOfTwo : candidates)
    if ((value & (powerOfTwo - 1)) == 0)
      return powerOfTwo;
  return 1;
}

/// To a kernel, a plain array of FP4 pairs is bytes.
static DType getPlainType(const Array &array) {
  return array.dtype == DType::Float4Pair ? DType::UInt8 : array.dtype;
}

static DType readDType(py::handle name) {
  if (std::optional<DType> dtype = parseDType(asStringRef(name)))
    return *dtype;
  throw LaunchError("unknown dtype " + std::string(py::repr(name)));
}

static Extents readExtents(py::object sequence) {
  Extents extents;
  for (py::handle item : py::tuple(std::move(sequence))) {
    extents.push_back(PyLong_AsLongLong(item.ptr()));
    if (extents.back() == -1 && PyErr_Occurred()) {
      PyErr_Clear();
      throw LaunchError("extents and strides must be 64-bit integers, not " +
                        std::string(py::repr(item)));
    }
  }
  return extents;
}

static std::string describePlace(int device) {
  return device == Array::host ? "the host" : "GPU " + std::to_string(device);
}

static void requireUnchanged(bool unchanged) {
  if (!unchanged)
    throw LaunchError("an array changed its shape, strides or dtype after it "
                      "was wrapped");
}

static bool isInside(const Array &array, llvm::ArrayRef<int64_t> shape,
                     llvm::ArrayRef<int64_t> strides, unsigned elementBytes) {
  MemoryRange inner = getSpan(array.address, elementBytes, shape, strides);
  MemoryRange outer = array.getRange();
  return inner.begin == inner.end ||
         (inner.begin >= outer.begin && inner.end <= outer.end);
}

/// An extent or a stride, counted in smaller units.
static int64_t multiply(int64_t count, int64_t factor) {
  int64_t product = 0;
  if (llvm::MulOverflow(count, factor, product))
    throw LaunchError("an extent or stride of " + llvm::Twine(count) +
                      " is too large");
  return product;
}

void Specializer::notePlace(const Array &array) {
  if (array.owner)
    owners.push_back(array.owner);
  // An empty tensor of the host often stands for an argument that is unused.
  if (array.address == 0 && array.device == Array::host)
    return;
  if (!device || (compilesOnly && *device == Array::host)) {
    device = array.device;
    streamSource = array.streamSource;
    firstArray = current;
  } else if (*device != array.device && !compilesOnly) {
    throw LaunchError("the array is on " + describePlace(array.device) +
                      ", but '" + std::string(firstArray->name) + "' is on " +
                      describePlace(*device));
  }
}

std::optional<Array> Specializer::findArray(py::handle object) {
  bool hasStream = device && *device != Array::host && !compilesOnly;
  std::optional<Array> array =
      Array::read(object, hasStream ? &streamSource : nullptr);
  if (array) {
    notePlace(*array);
    torchTensors.add(arguments.values.size(), object, *array);
  }
  return array;
}

py::object Specializer::adapt(py::handle value) const {
  return imported<"quartile._runtime.adapt", "adapt">()(
      value, compilesOnly, current->pointee.has_value());
}

Array Specializer::readArray(py::handle object) {
  std::optional<Array> array = findArray(object);
  if (!array)
    array = findArray(owners.emplace_back(adapt(object)));
  if (!array)
    throw LaunchError(llvm::Twine("expected an array, got a ") +
                      typeName(object));
  return std::move(*array);
}

//===----------------------------------------------------------------------===//
// Numbers and pointers
//===----------------------------------------------------------------------===//

void Specializer::addScalar(DType dtype, int64_t value, unsigned divisibility) {
  signature.addScalar(dtype, divisibility);
  arguments.add(value);
}

void Specializer::addFloat(double value, DType dtype) {
  if (dtype == DType::Float64)
    return addScalar(dtype, std::bit_cast<int64_t>(value), 1);
  if (dtype == DType::Float16 || dtype == DType::BFloat16) {
    llvm::APFloat number(value);
    bool isInexact = false;
    number.convert(dtype == DType::Float16 ? llvm::APFloat::IEEEhalf()
                                           : llvm::APFloat::BFloat(),
                   llvm::APFloat::rmNearestTiesToEven, &isInexact);
    return addScalar(dtype, number.bitcastToAPInt().getSExtValue(), 1);
  }
  if (dtype != DType::Float32)
    throw LaunchError("a float cannot be passed as " + getName(dtype));
  addScalar(dtype, std::bit_cast<uint32_t>(static_cast<float>(value)), 1);
}

void Specializer::addInteger(py::handle value) {
  int overflow = 0;
  int64_t bits = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  DType dtype = llvm::isInt<32>(bits) ? DType::Int32 : DType::Int64;
  if (overflow) {
    dtype = DType::UInt64;
    bits = static_cast<int64_t>(PyLong_AsUnsignedLongLong(value.ptr()));
    if (PyErr_Occurred()) {
      PyErr_Clear();
      throw LaunchError("the integer does not fit in 64 bits");
    }
  }

  if (std::optional<DType> wanted = current->dtype) {
    if (*wanted >= DType::Float16)
      return addFloat(PyLong_AsDouble(value.ptr()), *wanted);
    unsigned width = *wanted == DType::Bool ? 1 : getBits(*wanted);
    bool isSigned = *wanted >= DType::Int8 && *wanted <= DType::Int64;
    bool fits = isSigned
                    ? !overflow && llvm::isIntN(width, bits)
                    : (overflow || bits >= 0) && llvm::isUIntN(width, bits);
    if (!fits)
      throw LaunchError(std::string(py::str(value)) + " does not fit in " +
                        getName(*wanted));
    dtype = *wanted;
    // The manifest reads every integer as signed.
    if (dtype != DType::Bool)
      bits = llvm::SignExtend64(bits, width);
  }

  if (dtype != DType::Bool && bits == 1 && current->specializeOnOne)
    signature.addKnownScalar(dtype, 1);
  else if (dtype != DType::Bool && current->specializeOnAlignment)
    addScalar(dtype, bits, getDivisibility(bits, {16}));
  else
    addScalar(dtype, bits, 1);
}

void Specializer::addPointer(const Array &array, DType dtype,
                             unsigned alignment) {
  unsigned elementBytes = llvm::divideCeil(getBits(dtype), 8);
  if (array.address % elementBytes != 0)
    throw LaunchError("the array's address is not a multiple of its " +
                      llvm::Twine(elementBytes) + "-byte elements");
  signature.addPointer(
      dtype, getDivisibility(array.address, {alignment, elementBytes}));
  arguments.add(static_cast<int64_t>(array.address), array.getRange());
}

void Specializer::addPlain(py::handle object, const Array &array) {
  pointers.add(arguments.values.size(), object, array);
  addPointer(array, current->pointee.value_or(getPlainType(array)),
             current->specializeOnAlignment ? vectorBytes
                                            : array.getElementBytes());
}

void Specializer::addAddress(py::handle address) {
  Array array;
  array.address = attribute<"address">(address).cast<uint64_t>();
  array.dtype = readDType(attribute<"dtype">(address));
  array.device = attribute<"ordinal">(address).cast<int>();
  array.shape = {0};
  array.strides = {1};
  auto stream = attribute<"stream">(address).cast<uintptr_t>();
  array.streamSource = {.stream = std::bit_cast<void *>(stream),
                        .device = array.device};
  notePlace(array);
  addPlain(address, array);
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

void Specializer::addExtent(int64_t extent, unsigned divisibility) {
  if (!llvm::isUInt<31>(extent))
    throw LaunchError("an extent of " + llvm::Twine(extent) +
                      " is outside [0, 2^31)");
  addScalar(DType::Int32, extent, divisibility);
}

void Specializer::addStrides(llvm::ArrayRef<int64_t> shape,
                             llvm::ArrayRef<int64_t> strides, DType dtype) {
  unsigned vector = getVectorElements(dtype);
  // Rows that TMA cannot reach may still suit `cp.async`.
  unsigned perWord = llvm::divideCeil(32, getBits(dtype));
  unsigned perByte = llvm::divideCeil(8, getBits(dtype));
  for (auto [axis, extent, given] : llvm::enumerate(shape, strides)) {
    // Along a single element the stride is arbitrary: take the best one.
    int64_t stride = given;
    if (extent <= 1 && axis + 1 == shape.size())
      stride = 1;
    else if (extent <= 1 && stride % vector != 0)
      stride = vector;

    if (stride == 1)
      signature.addKnownScalar(DType::Int64, 1);
    else
      addScalar(DType::Int64, stride,
                getDivisibility(stride, {vector, perWord, perByte}));
  }
  signature.joinTuple(shape.size());
}

void Specializer::addStrided(const Array &array, llvm::ArrayRef<int64_t> shape,
                             llvm::ArrayRef<int64_t> strides) {
  if (shape.empty() || shape.size() != strides.size())
    throw LaunchError("a view needs at least one axis, and a stride for each");
  DType dtype = getPlainType(array);
  addPointer(array, dtype, vectorBytes);
  for (auto [axis, extent, stride] : llvm::enumerate(shape, strides)) {
    bool isInner = axis + 1 == shape.size() || (stride == 1 && extent > 1);
    unsigned vector = isInner ? getVectorElements(dtype) : 1;
    addExtent(extent, getDivisibility(extent, {vector}));
  }
  signature.joinTuple(shape.size());
  addStrides(shape, strides, dtype);
  signature.joinView();
}

/// Reads the same bytes as `dtype`. A change of size changes the last axis.
static void reinterpret(Array &array, DType dtype) {
  int64_t from = array.getElementBytes();
  array.dtype = dtype;
  int64_t to = array.getElementBytes();
  if (from == to || array.shape.empty())
    return;

  auto convert = [&](int64_t &count) {
    if (multiply(count, from) % to != 0)
      throw LaunchError("the array's rows are not whole " + getName(dtype) +
                        " elements");
    count = count * from / to;
  };
  if (array.strides.back() != 1 && array.shape.back() > 1)
    throw LaunchError("a view as " + getName(dtype) +
                      " needs a contiguous last axis");
  array.strides.back() = 1;
  convert(array.shape.back());
  for (auto [extent, stride] :
       llvm::zip(array.shape, llvm::drop_end(array.strides)))
    if (extent > 1)
      convert(stride);
}

void Specializer::addView(py::handle view) {
  Array array = readArray(attribute<"array">(view));
  if (py::object dtype = attribute<"dtype">(view); !dtype.is_none())
    reinterpret(array, readDType(dtype));
  addStrided(array, array.shape, array.strides);
}

void Specializer::addDescriptor(py::handle descriptor) {
  py::object object = attribute<"base">(descriptor);
  Array base = readArray(object);
  Extents shape = readExtents(attribute<"shape">(descriptor));
  Extents strides = readExtents(attribute<"strides">(descriptor));
  unsigned argument = arguments.values.size();
  addStrided(base, shape, strides);
  // The base may only mark where the described array starts.
  if (!isInside(base, shape, strides, base.getElementBytes()))
    pointers.add(argument, object, base, /*leavesItsSlice=*/true);
  signature.addField(py::tuple(attribute<"block_shape">(descriptor)));
  signature.addField(attribute<"padding">(descriptor));
  signature.joinDescriptor();
}

//===----------------------------------------------------------------------===//
// Scaled tensors
//===----------------------------------------------------------------------===//

void Specializer::addGlobalScale(py::handle tensor,
                                 llvm::ArrayRef<int64_t> shape) {
  py::object scale = attribute<"_global_scale">(tensor);
  if (scale.is_none()) {
    signature.addField(scale);
    return signature.joinTuple(0);
  }
  if (PyFloat_Check(scale.ptr())) {
    addFloat(PyFloat_AS_DOUBLE(scale.ptr()), DType::Float32);
    return signature.joinTuple(0);
  }

  Array array = readArray(scale);
  Extents strides = readExtents(attribute<"_global_strides">(tensor));
  requireUnchanged(array.dtype == DType::Float32);
  requireUnchanged(isInside(array, shape, strides, sizeof(float)));
  addPointer(array, DType::Float32, sizeof(float));
  for (int64_t stride : strides) {
    if (stride == 0 || stride == 1)
      signature.addKnownScalar(DType::Int64, stride);
    else
      addScalar(DType::Int64, stride, 1);
  }
  signature.joinTuple(strides.size());
}

/// The last stride is that from one atom to the next, which is known.
void Specializer::addAtomStrides(llvm::ArrayRef<int64_t> strides,
                                 unsigned divisor, int64_t atomSize) {
  for (int64_t stride : strides.drop_back())
    addScalar(DType::Int64, stride, getDivisibility(stride, {divisor}));
  signature.addKnownScalar(DType::Int64, atomSize);
  signature.joinTuple(strides.size());
}

/// The tensor's constructor has checked its arrays against each other.
void Specializer::addScaled(py::handle tensor) {
  py::object format = attribute<"_format">(tensor);
  auto block = attribute<"block">(format).cast<unsigned>();
  DType valueType = attribute<"packing">(format).cast<unsigned>() == 2
                        ? DType::Float4
                        : readDType(attribute<"value_dtype">(format));
  py::object layout = attribute<"_scale_layout">(tensor);
  signature.addField(attribute<"name">(format));
  signature.addField(layout);

  Array data = readArray(attribute<"_data">(tensor));
  Extents shape = readExtents(attribute<"_shape">(tensor));
  Extents strides = data.strides;
  requireUnchanged(data.getElementBytes() == 1 &&
                   data.shape.size() == shape.size());
  Extents storedShape = data.shape;
  bool isPacked = asStringRef(layout).starts_with("packed");
  if (valueType == DType::Float4) {
    requireUnchanged(strides.back() == 1 || llvm::is_contained(shape, 0));
    storedShape.back() = multiply(storedShape.back(), 2);
    for (int64_t &stride : strides)
      stride = multiply(stride, 2);
    strides.back() = 1;
  }
  int64_t rows = shape.end()[-2];
  int64_t depth = shape.back();
  Extents paddedShape = shape;
  if (isPacked) {
    paddedShape.end()[-2] = llvm::alignTo(rows, packedRows);
    paddedShape.back() = llvm::alignTo(depth, packedDepth);
    requireUnchanged(strides.end()[-2] == paddedShape.back() ||
                     llvm::is_contained(shape, 0));
    strides.end()[-2] = multiply(paddedShape.back(), packedRows);
  }
  requireUnchanged(storedShape == paddedShape);

  // Only whole atoms gain from that, so other tensors make no further variant.
  auto isInSectors = [](int64_t stride) {
    return stride % (2 * sectorBytes) == 0;
  };
  bool hasSectors =
      valueType == DType::Float4 && !isPacked &&
      depth % (atomColumns * block) == 0 && data.address % sectorBytes == 0 &&
      llvm::all_of(llvm::ArrayRef(strides).drop_back(), isInSectors);
  addPointer(data, valueType, hasSectors ? sectorBytes : vectorBytes);
  for (int64_t batch : llvm::ArrayRef(shape).drop_back(2))
    addExtent(batch, 1);
  addExtent(rows, getDivisibility(rows, {atomRows}));
  unsigned vector = std::max(block, getVectorElements(valueType));
  addExtent(depth,
            getDivisibility(depth, {atomColumns * block, vector, block}));
  signature.joinTuple(shape.size());
  if (isPacked)
    addAtomStrides(strides, getVectorElements(valueType),
                   packedRows * packedDepth);
  else if (hasSectors)
    addAtomStrides(strides, 2 * sectorBytes, 1);
  else
    addStrides(shape, strides, valueType);
  signature.joinView();

  Array scales = readArray(attribute<"_scales">(tensor));
  Extents scaleStrides = readExtents(attribute<"_scale_strides">(tensor));
  Extents scaleShape = shape;
  scaleShape.back() /= block;
  DType scaleType = readDType(attribute<"scale_dtype">(format));
  addPointer(scales, scaleType, vectorBytes);
  if (asStringRef(layout) == "blocked") {
    scaleShape.end()[-2] = llvm::divideCeilSigned(rows, int64_t(atomRows));
    scaleShape.back() =
        llvm::divideCeilSigned(scaleShape.back(), int64_t(atomColumns));
    Extents atomStrides = scaleStrides;
    for (int64_t &stride : atomStrides)
      stride /= atomBytes;
    requireUnchanged(isInside(scales, scaleShape, atomStrides, atomBytes));
    addAtomStrides(scaleStrides, atomBytes, atomBytes);
  } else if (isPacked) {
    scaleShape.end()[-2] = paddedShape.end()[-2] / packedRows;
    scaleShape.back() = scaleStrides.end()[-2];
    Extents byteStrides = scaleStrides;
    byteStrides.back() = 1;
    requireUnchanged(isInside(scales, scaleShape, byteStrides, 1));
    addAtomStrides(scaleStrides, vectorBytes, packedRows * atomColumns);
  } else {
    if (asStringRef(layout) == "row")
      scaleShape.back() = 1;
    requireUnchanged(scales.shape == scaleShape);
    addStrides(scaleShape, scales.strides, scaleType);
  }

  addGlobalScale(tensor, llvm::ArrayRef(shape).drop_back());
  signature.joinScaled();
}

//===----------------------------------------------------------------------===//
// Arguments of any kind
//===----------------------------------------------------------------------===//

void Specializer::addValue(py::handle value, unsigned depth) {
  PyObject *object = value.ptr();
  if (depth == Signature::maxDepth)
    throw LaunchError("sequences nest too deeply");
  if (value.is_none())
    return signature.addConstant(value);
  if (PyBool_Check(object) && !current->dtype)
    return addScalar(DType::Bool, object == Py_True, 1);
  if (PyLong_Check(object) && !current->pointee)
    return addInteger(value);
  if (PyFloat_CheckExact(object))
    return addFloat(PyFloat_AS_DOUBLE(object),
                    current->dtype.value_or(DType::Float32));
  if (PyTuple_Check(object) || PyList_Check(object)) {
    unsigned count = 0;
    for (py::handle item : value) {
      addValue(item, depth + 1);
      ++count;
    }
    signature.joinTuple(count);
    bool isNamed = !PyTuple_CheckExact(object) && !PyList_CheckExact(object) &&
                   py::hasattr(value, "_fields");
    signature.addField(isNamed ? py::object(py::type::of(value)) : py::none());
    return signature.joinGroup();
  }
  if (isInstance(value, fromArguments<"View">()))
    return addView(value);
  if (isInstance(value, fromArguments<"ScaledStorage">()))
    return addScaled(value);
  if (isInstance(value, fromArguments<"TensorDescriptor">()))
    return addDescriptor(value);
  if (std::optional<Array> array = findArray(value))
    return addPlain(value, *array);
  if (isInstance(value, fromArguments<"Address">()))
    return addAddress(value);

  py::object adapted = owners.emplace_back(adapt(value));
  if (isInstance(adapted, imported<"quartile._signature", "Constant">()))
    return signature.addConstant(attribute<"value">(adapted));
  if (adapted.is_none())
    throw LaunchError(llvm::Twine("expected an array, a number, a view, a "
                                  "scaled tensor or a list of them, got a ") +
                      typeName(value));
  addValue(adapted, depth + 1);
}

void Specializer::add(const Parameter &parameter, py::handle value) {
  current = &parameter;
  try {
    if (parameter.isConstexpr)
      signature.addConstant(value);
    else
      addValue(value, /*depth=*/0);
  } catch (const LaunchError &error) {
    throw LaunchError("argument '" + std::string(parameter.name) +
                      "': " + error.what());
  }
}
