// RUN: quartile-opt %s --split-input-file --verify-diagnostics

func.func @no_pointers(%x: tensor<4x8xi64>) {
  // expected-error @below {{needs a pointer, and any mask bit, for each element}}
  tilegpu.prefetch %x axis 1 : tensor<4x8xi64>
  return
}

// -----

func.func @another_mask(%p: tensor<4x8x!tile.ptr<i8>>, %mask: tensor<4x4xi1>) {
  // expected-error @below {{needs a pointer, and any mask bit, for each element}}
  tilegpu.prefetch %p if %mask : tensor<4x4xi1> axis 1 : tensor<4x8x!tile.ptr<i8>>
  return
}

// -----

func.func @no_such_axis(%p: tensor<4x8x!tile.ptr<i8>>) {
  // expected-error @below {{has no axis 2}}
  tilegpu.prefetch %p axis 2 : tensor<4x8x!tile.ptr<i8>>
  return
}

// -----

func.func @no_coordinates(%map: !tilegpu.tensor_map) {
  // expected-error @below {{needs a coordinate for each axis of its map, but has 0}}
  tilegpu.tma_prefetch %map[]
  return
}
