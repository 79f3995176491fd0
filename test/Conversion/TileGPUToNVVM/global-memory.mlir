// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --tilegpu-assign-layouts --convert-tilegpu-to-nvvm --split-input-file | FileCheck %s

!pointers = tensor<512x!tile.ptr<f32>>

// A bound that is a multiple of 16 masks whole vectors; any other, elements.
// CHECK-LABEL:   llvm.func @width_follows_the_mask
// CHECK:         "@$5 ld.global.nc.v4.b32 {$0, $1, $2, $3}, [$4];", "=r,=r,=r,=r,l,b,0,1,2,3
// CHECK-COUNT-4: "@$2 st.global.cs.b32 [$0], $1;"
func.func @width_follows_the_mask(%in: !tile.ptr<f32> {tile.divisibility = 16 : i32},
                                  %out: !tile.ptr<f32> {tile.divisibility = 16 : i32},
                                  %even: i32 {tile.divisibility = 16 : i32}, %any: i32) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %i = tile.arange 0 : tensor<512xi32>
      %ins = tile.splat %in : !pointers
      %outs = tile.splat %out : !pointers
      %p = tile.addptr %ins, %i : !pointers, tensor<512xi32>
      %q = tile.addptr %outs, %i : !pointers, tensor<512xi32>
      %evens = tile.splat %even : tensor<512xi32>
      %anys = tile.splat %any : tensor<512xi32>
      %read = arith.cmpi slt, %i, %evens : tensor<512xi32>
      %write = arith.cmpi slt, %i, %anys : tensor<512xi32>
      %x = tile.load %p if %read : !pointers
      tile.store %q, %x if %write cache <cs> : !pointers
    }
  }
  return
}

// -----

!pointers = tensor<512x!tile.ptr<f32>>

// CHECK-LABEL: llvm.func @unused_sums_are_reductions
// CHECK:       "ld.global.v4.b32
// CHECK:       "red.relaxed.gpu.global.add.v4.f32 [$0], {$1, $2, $3, $4};"
func.func @unused_sums_are_reductions(%base: !tile.ptr<f32> {tile.divisibility = 16 : i32}) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %i = tile.arange 0 : tensor<512xi32>
      %all = tile.splat %base : !pointers
      %p = tile.addptr %all, %i : !pointers, tensor<512xi32>
      %x = tile.load %p : !pointers
      %old = tile.atomic_rmw <fadd> <relaxed> <gpu> %p, %x : !pointers
    }
  }
  return
}

// -----

// CHECK-LABEL: llvm.func @one_thread_swaps_for_all
// CHECK:       "@$4 atom.acquire.gpu.global.cas.b32 $0, [$1], $2, $3;"
// CHECK:       llvm.store {{.*}} !llvm.ptr<3>
// CHECK:       llvm.nvvm.barrier
// CHECK:       llvm.load {{.*}} !llvm.ptr<3>
// CHECK:       "@$2 st.global.b32
func.func @one_thread_swaps_for_all(%p: !tile.ptr<i32>, %x: i32) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 scratch 0 {
      %old = tile.atomic_cas <acquire> <gpu> %p, %x, %x : !tile.ptr<i32>
      tile.store %p, %old : !tile.ptr<i32>
    }
  }
  return
}

// -----

// CHECK-LABEL: llvm.func @atomic_loads_and_stores_move_whole_words
// CHECK:       ld.acquire.gpu.global.b64
// CHECK:       st.release.sys.global.b64
func.func @atomic_loads_and_stores_move_whole_words(%p: !tile.ptr<i64>, %x: i64) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 scratch 0 {
      %old = tile.atomic_rmw <load> <acquire> <gpu> %p, %x : !tile.ptr<i64>
      %new = tile.atomic_rmw <store> <release> <sys> %p, %old : !tile.ptr<i64>
    }
  }
  return
}
