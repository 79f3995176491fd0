// RUN: %with-layouts %s | not quartile-opt --tilegpu-set-target=target=sm_100a --tilegpu-allocate --split-input-file 2>&1 | FileCheck %s

// CHECK: error: out of resources on sm_100a: the kernel needs too much of its shared memory and tensor memory
// CHECK: shared memory: {{[0-9]+}} of 232448 bytes
// CHECK-NEXT: 245760 weights (128x64xf16), 15 slots
// CHECK-NEXT: barriers
// CHECK-NEXT: tensor memory: 528 of 512 columns
// CHECK-NEXT: 528 sum (128x16xf32), 33 slots
func.func @memories() {
  %weights = tilegpu.ring ["weights"] depth 15 : !tilegpu.ring<!lhs>
  %sum = tilegpu.ring ["sum"] depth 33 : !tilegpu.ring<!acc>
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {}
  }
  return
}

// -----

// CHECK: error: out of resources on sm_100a: the kernel needs too much of its registers;
// CHECK-NEXT: registers: {{[0-9]+}} of 255 for each thread of 4 warps
// CHECK-NEXT: 256 accumulator (256x128xf32)
!wide = !tilegpu.buffer<64x128xf16, #halves_t>
func.func @registers(%a: tensor<256x64xf16>, %b: !wide, %c: tensor<256x128xf32>) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %0 = tilegpu.wgmma %a, %b, %c : tensor<256x64xf16>, !wide, tensor<256x128xf32>
    }
  }
  return
}
