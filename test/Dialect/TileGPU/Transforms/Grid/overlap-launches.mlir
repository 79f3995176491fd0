// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --tilegpu-overlap-launches | FileCheck %s

!f = tensor<64x64xf16>
!sum = tensor<64x64xf32>

// CHECK-LABEL: @a_dot
// CHECK-SAME:  tile.dependent_launch = true
func.func @a_dot(%a: !f, %c: !sum) {
  %0 = tile.dot %a, %a, %c : !f, !f -> !sum
  return
}

// CHECK-LABEL: @a_quantiser
// CHECK-SAME:  tile.dependent_launch = true
func.func @a_quantiser(%x: !sum) {
  %0 = arith.truncf %x : !sum to tensor<64x64xf8E4M3FN>
  return
}

// CHECK-LABEL: @turned_off
// CHECK-SAME:  tile.dependent_launch = false
func.func @turned_off(%a: !f, %c: !sum) attributes {tile.dependent_launch = false} {
  %0 = tile.dot %a, %a, %c : !f, !f -> !sum
  return
}

// CHECK-LABEL: @no_dot() {
func.func @no_dot() {
  return
}

// CHECK-LABEL: @several_on_an_sm
// CHECK-NOT:   dependent_launch
func.func @several_on_an_sm(%a: !f, %c: !sum) {
  tilegpu.roles residents 2 {
    tilegpu.role "compute" warps 4 {
      %0 = tile.dot %a, %a, %c : !f, !f -> !sum
    }
  }
  return
}
