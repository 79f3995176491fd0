// RUN: %with-layouts %s | quartile-opt --canonicalize | FileCheck %s

!transposed = !tilegpu.buffer<64x128xf16, #halves_t>

// CHECK-LABEL: @whole_slice
// CHECK-NEXT:  return %arg0
func.func @whole_slice(%a: !lhs, %zero: i32) -> !lhs {
  %0 = tilegpu.buffer.slice %a[%zero, %zero] : !lhs -> !lhs
  return %0 : !lhs
}

// CHECK-LABEL: @two_transposes
// CHECK-NEXT:  return %arg0
func.func @two_transposes(%a: !lhs) -> !lhs {
  %0 = tilegpu.buffer.trans %a : !lhs -> !transposed
  %1 = tilegpu.buffer.trans %0 : !transposed -> !lhs
  return %1 : !lhs
}

// CHECK-LABEL: @constants_stay_in_their_role
// CHECK:       tilegpu.role "compute"
// CHECK-NEXT:  arith.constant dense
func.func @constants_stay_in_their_role(%a: !lhs64) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %ones = arith.constant dense<1.0> : !fragments
      tilegpu.store_shared %ones, %a : !fragments, !lhs64
    }
  }
  return
}
