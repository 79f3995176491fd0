// RUN: quartile-opt %s | quartile-opt | FileCheck %s

!pointers = tensor<64x!tile.ptr<f32>>

// CHECK-LABEL: @pointers
// CHECK: tile.load %{{.*}} if %{{.*}} else %{{.*}} cache<cg> evict<first> volatile
// CHECK: tile.store %{{.*}}, %{{.*}} if %{{.*}} cache<wt>
// CHECK: tile.atomic_rmw <fadd> <relaxed> <gpu>
// CHECK: tile.atomic_cas <acquire> <sys>
func.func @pointers(%p: !pointers, %mask: tensor<64xi1>, %x: tensor<64xf32>) {
  %0 = tile.load %p if %mask else %x cache<cg> evict<first> volatile : !pointers
  tile.store %p, %0 if %mask cache<wt> : !pointers
  %1 = tile.atomic_rmw <fadd> <relaxed> <gpu> %p, %x if %mask : !pointers
  %2 = tile.atomic_cas <acquire> <sys> %p, %x, %1 : !pointers
  return
}

// CHECK-LABEL: @views
// CHECK: fill (1.000000e+00 : f8E4M3FN) : !tile.view<2 x f8E4M3FN, blocked>
func.func @views(%base: !tile.ptr<f8E4M3FN>, %i: i32, %stride: i64) {
  %view = tile.make_view %base shape [%i, %i] strides [%stride, %stride]
        : !tile.view<2 x f8E4M3FN, blocked>
  %0 = tile.view_load %view[%i, %i] fill (1.0 : f8E4M3FN)
     : !tile.view<2 x f8E4M3FN, blocked> -> tensor<128x4xf8E4M3FN>
  return
}

// CHECK-LABEL: @program
// CHECK: tile.hint %{{.*}} {contiguity = array<i32: 64>}
// CHECK: tile.inline_asm "mov.b32 $0, $1;", "=r,r" pack 1 pure (
// CHECK: tile.print "i" hex signed [true]
// CHECK: tile.print "alone" signed []
func.func @program(%i: tensor<64xi32>) {
  %0 = tile.hint %i {contiguity = array<i32: 64>} : tensor<64xi32>
  %1 = tile.inline_asm "mov.b32 $0, $1;", "=r,r" pack 1 pure (%0)
     : (tensor<64xi32>) -> tensor<64xi32>
  tile.print "i" hex signed [true] (%1 : tensor<64xi32>)
  tile.print "alone" signed []
  %2 = tile.program_id 0
  return
}

// CHECK-LABEL: @layouts_do_not_matter
// CHECK: tile.trans
func.func @layouts_do_not_matter(%x: tensor<4x2xf32, "a">) {
  %0 = tile.trans %x [1, 0] : tensor<4x2xf32, "a"> -> tensor<2x4xf32, "b">
  return
}
