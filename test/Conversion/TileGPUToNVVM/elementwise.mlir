// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --convert-tilegpu-to-nvvm --split-input-file | FileCheck %s --check-prefixes=CHECK,SOFT
// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --convert-tilegpu-to-nvvm --split-input-file | FileCheck %s --check-prefixes=CHECK,HARD

#pairs = #tilegpu.layout<64, register = [[1]], lane = [[2], [4], [8], [16], [32]], warp = []>
!halves = tensor<64xf16, #pairs>
!pointers = tensor<64x!tile.ptr<f16>, #pairs>

// CHECK-LABEL: llvm.func @halves_go_in_pairs
// CHECK:       llvm.fmul {{.*}} {fastmathFlags = #llvm.fastmath<contract>} : vector<2xf16>
// CHECK-NOT:   llvm.fmul
func.func @halves_go_in_pairs(%base: !tile.ptr<f16>) {
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {
      %p = tile.splat %base : !pointers
      %x = tile.load %p : !pointers
      %y = arith.mulf %x, %x fastmath<contract> : !halves
      tile.store %p, %y : !pointers
    }
  }
  return
}

// -----

#pairs = #tilegpu.layout<64, register = [[1]], lane = [[2], [4], [8], [16], [32]], warp = []>
!halves = tensor<64xf16, #pairs>
!floats = tensor<64xf32, #pairs>
!nibbles = tensor<64xf4E2M1FN, #pairs>
!pointers = tensor<64x!tile.ptr<f16>, #pairs>

// CHECK-LABEL: llvm.func @fp4
// HARD:        nvvm.convert.f32x2.to.f4x2
// HARD:        cvt.rn.f16x2.e2m1x2
// SOFT-NOT:    f4x2
// SOFT:        llvm.intr.fma
// SOFT:        nvvm.prmt
func.func @fp4(%base: !tile.ptr<f16>, %value: f32) {
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {
      %p = tile.splat %base : !pointers
      %x = tile.splat %value : !floats
      %narrow = arith.truncf %x : !floats to !nibbles
      %y = arith.extf %narrow : !nibbles to !halves
      tile.store %p, %y : !pointers
    }
  }
  return
}

// -----

#pairs = #tilegpu.layout<64, register = [[1]], lane = [[2], [4], [8], [16], [32]], warp = []>
!floats = tensor<64xf32, #pairs>
!pointers = tensor<64x!tile.ptr<f32>, #pairs>

// One reciprocal serves both elements. They are divided only behind a branch.
// CHECK-LABEL:   llvm.func @one_divisor
// CHECK:         llvm.fdiv
// CHECK-NOT:     llvm.fdiv
// CHECK:         llvm.cond_br
// CHECK-COUNT-2: llvm.fdiv
func.func @one_divisor(%base: !tile.ptr<f32>, %divisor: f32) {
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {
      %i = tile.arange 0 : tensor<64xi32, #pairs>
      %x = arith.sitofp %i : tensor<64xi32, #pairs> to !floats
      %d = tile.splat %divisor : !floats
      %y = arith.divf %x, %d : !floats
      %p = tile.splat %base : !pointers
      tile.store %p, %y : !pointers
    }
  }
  return
}

// -----

// CHECK-LABEL: llvm.func @flags_choose_the_instruction
// CHECK:       llvm.fdiv
// CHECK:       llvm.nvvm.div.full
// CHECK:       llvm.intr.sqrt
// CHECK:       llvm.nvvm.sqrt.approx.f
// CHECK:       llvm.nvvm.ex2.approx
func.func @flags_choose_the_instruction(%p: !tile.ptr<f32>, %x: f32) {
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {
      %a = arith.divf %x, %x : f32
      %b = arith.divf %a, %x fastmath<arcp> : f32
      %c = math.sqrt %b : f32
      %d = math.sqrt %c fastmath<afn> : f32
      %e = math.exp %d : f32
      tile.store %p, %e : !tile.ptr<f32>
    }
  }
  return
}

// -----

#pairs = #tilegpu.layout<64, register = [[1]], lane = [[2], [4], [8], [16], [32]], warp = []>
!halves = tensor<64xf16, #pairs>
!pointers = tensor<64x!tile.ptr<f16>, #pairs>

// Two halves share one register.
// CHECK-LABEL: llvm.func @inline_asm
// CHECK:       llvm.inline_asm {{.*}}"abs.f16x2 $0, $1;", "=r,r" %{{.*}} : (i32) -> i32
// CHECK-NOT:   abs.f16x2
func.func @inline_asm(%base: !tile.ptr<f16>) {
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {
      %p = tile.splat %base : !pointers
      %x = tile.load %p : !pointers
      %y = tile.inline_asm "abs.f16x2 $0, $1;", "=r, r" pack 2 pure (%x) : (!halves) -> !halves
      tile.store %p, %y : !pointers
    }
  }
  return
}

// -----

// CHECK-LABEL: llvm.func @debugging
// CHECK:       llvm.call @__assertfail
// CHECK:       llvm.call @vprintf
func.func @debugging(%holds: i1) {
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {
      tile.assert %holds, "100% sure" : i1
      tile.print "holds" signed [false] (%holds : i1)
    }
  }
  return
}
