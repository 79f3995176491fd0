// RUN: quartile-opt %s --tilegpu-expand-views --tilegpu-assign-layouts --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// One layout, with 16 bytes a thread, serves the load, the loop and the store.
// CHECK-LABEL: @floods_through_a_loop
// CHECK:       tile.load {{.*}} : tensor<1024x!tile.ptr<f16>, #tilegpu.layout<[[L:1024, register = \[\[1\], \[2\], \[4\]\], lane = \[\[8\][^>]*]]>>
// CHECK-NOT:   convert_layout
// CHECK:       scf.for {{.*}} -> (tensor<1024xf16, #tilegpu.layout<[[L]]>>)
// CHECK-NOT:   convert_layout
// CHECK:       tile.store
func.func @floods_through_a_loop(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32}, %n: i32) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %i = tile.arange 0 : tensor<1024xi32>
      %s = tile.splat %base : tensor<1024x!tile.ptr<f16>>
      %p = tile.addptr %s, %i : tensor<1024x!tile.ptr<f16>>, tensor<1024xi32>
      %x = tile.load %p : tensor<1024x!tile.ptr<f16>>
      %y = scf.for %k = %n to %n step %n iter_args(%a = %x) -> tensor<1024xf16> : i32 {
        %b = arith.mulf %a, %x : tensor<1024xf16>
        scf.yield %b : tensor<1024xf16>
      }
      tile.store %p, %y : tensor<1024x!tile.ptr<f16>>
    }
  }
  return
}

// -----

// Blocks lie across the load's vectors. The tile changes hands once, before it
// widens, and each thread then has whole blocks.
// CHECK-LABEL: @blocks_across_a_load
// CHECK:       %[[X:.*]] = tile.load
// CHECK-NEXT:  tilegpu.convert_layout %[[X]]
// CHECK-NOT:   convert_layout
// CHECK:       tile.reduce {{.*}} register = {{\[}}[0, 0, 1], [0, 0, 2], [0, 0, 4], [0, 0, 8], [0, 1, 0]], lane = {{\[}}[0, 2, 0], [0, 4, 0], [1, 0, 0], [2, 0, 0], [4, 0, 0]]
// CHECK-NOT:   convert_layout
func.func @blocks_across_a_load(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
                                %n: i32 {tile.divisibility = 16 : i32},
                                %pitch: i64 {tile.divisibility = 16 : i32}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%n, %n] strides [%one, %pitch] : !tile.view<2 x f16>
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %x = tile.view_load %view[%zero, %zero] : !tile.view<2 x f16> -> tensor<32x128xf16>
      %wide = arith.extf %x : tensor<32x128xf16> to tensor<32x128xf32>
      %blocks = tile.reshape %x : tensor<32x128xf16> -> tensor<32x8x16xf16>
      %sizes = tile.reduce %blocks axis 2 : (tensor<32x8x16xf16>) -> tensor<32x8xf16> {
      ^bb0(%a: f16, %b: f16):
        %c = arith.maximumf %a, %b : f16
        tile.yield %c : f16
      }
    }
  }
  return
}

// -----

// Both stores want the same other layout. Indices are made again for it.
// CHECK-LABEL:   @converts_once
// CHECK:         tile.load
// CHECK:         tilegpu.convert_layout {{.*}} : tensor<128x128xf16
// CHECK-NOT:     convert_layout
func.func @converts_once(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
                         %n: i32 {tile.divisibility = 16 : i32},
                         %pitch: i64 {tile.divisibility = 16 : i32}) {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%n, %n] strides [%pitch, %one] : !tile.view<2 x f16>
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %x = tile.view_load %view[%n, %n] : !tile.view<2 x f16> -> tensor<128x128xf16>
      %t = tile.trans %x [1, 0] : tensor<128x128xf16> -> tensor<128x128xf16>
      tile.view_store %view[%n, %n], %t : !tile.view<2 x f16>, tensor<128x128xf16>
      tile.view_store %view[%n, %n], %t : !tile.view<2 x f16>, tensor<128x128xf16>
    }
  }
  return
}

// -----

// The accumulator's layout reaches the bias. The store's differs in lanes only.
// CHECK-LABEL: @epilogue
// CHECK:       tile.load {{.*}} : tensor<64x!tile.ptr<f32>, #tilegpu.layout<64, register = {{\[\[}}1], [8], [16], [32]], lane = {{\[\[}}2], [4], [0]
// CHECK-NOT:   convert_layout
// CHECK:       arith.truncf
// CHECK-NEXT:  tilegpu.convert_layout {{.*}} -> tensor<64x64xf16, #tilegpu.layout<64x64, register = {{\[\[}}0, 1], [0, 2], [0, 4], [0, 32], [8, 0]], lane = {{\[\[}}0, 8], [0, 16], [1, 0], [2, 0], [4, 0]], warp = {{\[\[}}16, 0], [32, 0]]>>
func.func @epilogue(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32}, %bias: !tile.ptr<f32>,
                    %n: i32 {tile.divisibility = 16 : i32},
                    %pitch: i64 {tile.divisibility = 16 : i32}) {
  %one = arith.constant 1 : i64
  %out = tile.make_view %base shape [%n, %n] strides [%pitch, %one] : !tile.view<2 x f16>
  %biases = tile.make_view %bias shape [%n] strides [%one] : !tile.view<1 x f32>
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %zero = arith.constant dense<0.0> : tensor<64x64xf32>
      %acc = tilegpu.wgmma_wait %zero pending 0 : tensor<64x64xf32>
      %b = tile.view_load %biases[%n] : !tile.view<1 x f32> -> tensor<64xf32>
      %row = tile.reshape %b : tensor<64xf32> -> tensor<1x64xf32>
      %all = tile.broadcast %row : tensor<1x64xf32> -> tensor<64x64xf32>
      %sum = arith.addf %acc, %all : tensor<64x64xf32>
      %half = arith.truncf %sum : tensor<64x64xf32> to tensor<64x64xf16>
      tile.view_store %out[%n, %n], %half : !tile.view<2 x f16>, tensor<64x64xf16>
    }
  }
  return
}

// -----

// A thread loads all 16 values of a block, though 8 fill a vector.
// CHECK-LABEL: @short_reductions_stay_in_a_thread
// CHECK:       tile.load {{.*}}#tilegpu.layout<4096, register = {{\[\[}}1], [2], [4], [8], [2048]]
func.func @short_reductions_stay_in_a_thread(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
                                             %n: i32 {tile.divisibility = 16 : i32}) {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%n] strides [%one] : !tile.view<1 x f16>
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %x = tile.view_load %view[%n] : !tile.view<1 x f16> -> tensor<4096xf16>
      %blocks = tile.reshape %x : tensor<4096xf16> -> tensor<256x16xf16>
      %most = tile.reduce %blocks axis 1 : (tensor<256x16xf16>) -> tensor<256xf16> {
      ^bb0(%a: f16, %b: f16):
        %c = arith.maximumf %a, %b : f16
        tile.yield %c : f16
      }
    }
  }
  return
}

// -----

func.func @too_large() {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      // expected-error @below {{gives each thread 2048 elements, and 1024 is the most}}
      %i = tile.arange 0 : tensor<262144xi32>
    }
  }
  return
}

// -----

func.func @outside_the_roles() {
  // expected-error @below {{must lie in a role and give a tile with no layout yet}}
  %i = tile.arange 0 : tensor<64xi32>
  return
}

// -----

// expected-error @below {{a kernel cannot take a tile as an argument}}
func.func @tile_argument(%x: tensor<64xi32>) {
  return
}

// -----

func.func @unscheduled_dot() {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %a = arith.constant dense<0.0> : tensor<64x64xf16>
      %b = arith.constant dense<0.0> : tensor<64x32xf16>
      %c = arith.constant dense<0.0> : tensor<64x32xf32>
      // expected-error @below {{has no rule for its layouts}}
      %d = tile.dot %a, %b, %c : tensor<64x64xf16>, tensor<64x32xf16> -> tensor<64x32xf32>
    }
  }
  return
}

// -----

// Each warp holds all of a short table, and so searches it without a barrier.
// CHECK-LABEL: @a_table_in_every_warp
// CHECK:       tile.load {{.*}} warp = {{\[}}[0], [0]]
// CHECK-NOT:   convert_layout
// CHECK:       tile.reduce
func.func @a_table_in_every_warp(%base: !tile.ptr<i32>) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %i = tile.arange 0 : tensor<128xi32>
      %s = tile.splat %base : tensor<128x!tile.ptr<i32>>
      %p = tile.addptr %s, %i : tensor<128x!tile.ptr<i32>>, tensor<128xi32>
      %x = tile.load %p : tensor<128x!tile.ptr<i32>>
      %sum = tile.reduce %x axis 0 : (tensor<128xi32>) -> i32 {
      ^bb0(%a: i32, %b: i32):
        %c = arith.addi %a, %b : i32
        tile.yield %c : i32
      }
      tile.store %base, %sum : !tile.ptr<i32>
    }
  }
  return
}

// -----

// Two splits take the lowest bits of the row, so each thread loads four rows.
// CHECK-LABEL: @splits_across_the_loads
// CHECK:       tile.load {{.*}} register = {{\[}}[0, 1], [0, 2], [1, 0], [2, 0]],
// CHECK-NOT:   convert_layout
// CHECK:       tile.store
func.func @splits_across_the_loads(%base: !tile.ptr<f32> {tile.divisibility = 16 : i32}) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %r = tile.arange 0 : tensor<16xi32>
      %c = tile.arange 0 : tensor<128xi32>
      %stride = arith.constant dense<128> : tensor<16xi32>
      %starts = arith.muli %r, %stride : tensor<16xi32>
      %r1 = tile.reshape %starts : tensor<16xi32> -> tensor<16x1xi32>
      %c1 = tile.reshape %c : tensor<128xi32> -> tensor<1x128xi32>
      %r2 = tile.broadcast %r1 : tensor<16x1xi32> -> tensor<16x128xi32>
      %c2 = tile.broadcast %c1 : tensor<1x128xi32> -> tensor<16x128xi32>
      %i = arith.addi %r2, %c2 : tensor<16x128xi32>
      %s = tile.splat %base : tensor<16x128x!tile.ptr<f32>>
      %p = tile.addptr %s, %i : tensor<16x128x!tile.ptr<f32>>, tensor<16x128xi32>
      %x = tile.load %p : tensor<16x128x!tile.ptr<f32>>
      %t = tile.trans %x [1, 0] : tensor<16x128xf32> -> tensor<128x16xf32>
      %pairs = tile.reshape %t : tensor<128x16xf32> -> tensor<512x2x2xf32>
      %even, %odd = tile.split %pairs : tensor<512x2x2xf32> -> tensor<512x2xf32>
      %sums = arith.addf %even, %odd : tensor<512x2xf32>
      %low, %high = tile.split %sums : tensor<512x2xf32> -> tensor<512xf32>
      %products = arith.mulf %low, %high : tensor<512xf32>
      %sum = tile.reduce %products axis 0 : (tensor<512xf32>) -> f32 {
      ^bb0(%a: f32, %b: f32):
        %d = arith.addf %a, %b : f32
        tile.yield %d : f32
      }
      tile.store %base, %sum : !tile.ptr<f32>
    }
  }
  return
}
