// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --tilegpu-write-manifest --split-input-file --verify-diagnostics \
// RUN:   | sed -e 's/\\22//g' -e 's/\\0A *//g' -e 's/: /:/g' | FileCheck %s

// Quotes and white space are taken out of the JSON above.
// CHECK:       tilegpu.manifest =
// CHECK-DAG:   entry:launch
// CHECK-DAG:   threads:160
// CHECK-DAG:   divisibility:[16,1,1]
// CHECK-DAG:   disjoint:{{\[}}[0,1]]
// CHECK-DAG:   written:[1]
// CHECK-LABEL: func.func @launch
func.func @launch(%p: !tile.ptr<f32> {tile.divisibility = 16 : i32}, %q: !tile.ptr<f32>, %n: i64) {
  tilegpu.roles shared 1024 {
    tilegpu.role "compute" warps 4 {
      %x = tile.load %p : !tile.ptr<f32>
      tile.store %q, %x : !tile.ptr<f32>
    }
    tilegpu.role "load" warps 1 {}
  }
  return
}

// -----

!row = !tilegpu.buffer<8xf16, #tilegpu.layout<8, offset = [[1], [2], [4]]>>

// CHECK-LABEL:   func.func @equal_maps_are_one_parameter
// CHECK-SAME:    %arg2:i64, %[[MAP:[a-z0-9]*]]:!tilegpu.tensor_map)
// CHECK-NEXT:    tilegpu.ring
// CHECK-NEXT:    tilegpu.roles
// CHECK-COUNT-2: tilegpu.tma_load %[[MAP]]
func.func @equal_maps_are_one_parameter(%p: !tile.ptr<f16>, %n: i32, %slack: i64) {
  %twice = arith.addi %n, %n : i32
  %first = tilegpu.tensor_map %p[%twice] strides [] box [8] bytes 2 swizzle 0 : !tile.ptr<f16>
  %second = tilegpu.tensor_map %p[%twice] strides [] box [8] bytes 2 swizzle 0 : !tile.ptr<f16>
  tile.require_non_negative %slack
  %ring = tilegpu.ring ["a", "b"] : !tilegpu.ring<!row, !row>
  tilegpu.roles shared 272 {
    tilegpu.role "load" warps 1 {
      %slot, %to:2 = tilegpu.ring.acquire %ring by tma : !tilegpu.ring<!row, !row>
      tilegpu.tma_load %first[%n] into %to#0 of %slot : !row
      tilegpu.tma_load %second[%n] into %to#1 of %slot : !row
    }
  }
  return
}

// -----

func.func @map_of_one_program(%p: !tile.ptr<f16>) {
  %n = tile.program_id 0
  // expected-error @below {{has an operand that is not known at launch}}
  %map = tilegpu.tensor_map %p[%n] strides [] box [8] bytes 2 swizzle 0 : !tile.ptr<f16>
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 1 {}
  }
  return
}

// -----

// expected-error @below {{a kernel cannot take an argument of type 'tensor<4xf32>'}}
func.func @tile_argument(%x: tensor<4xf32>) {
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 1 {}
  }
  return
}

// -----

// expected-error @below {{the module must hold exactly one kernel, of one block}}
module {}

// -----

// CHECK:       tilegpu.manifest =
// CHECK-DAG:   cluster:[8,1,1]
// CHECK-DAG:   ,persistent:true
// CHECK-DAG:   dependent_launch:true
// CHECK-DAG:   version:2
// CHECK-LABEL: func.func @a_persistent_kernel_is_told_its_grid
// CHECK-SAME:  %arg1:i32, %arg2:i32, %arg3:i32)
// CHECK:       arith.addi %arg2,
func.func @a_persistent_kernel_is_told_its_grid(%p: !tile.ptr<i32>) attributes {
    tile.dependent_launch = true, tilegpu.cluster = #tilegpu.cluster<parts = 2, splits = 4>} {
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 1 {
      %y = tile.num_programs 1
      %step = tilegpu.num_clusters
      %0 = arith.addi %y, %step : i32
      tile.store %p, %0 : !tile.ptr<i32>
    }
  }
  return
}

// -----

// CHECK:       tilegpu.manifest =
// CHECK-DAG:   advise_persistent:true
// CHECK-DAG:   advise_splits:{{[^0]*}}arg
// CHECK-DAG:   ,persistent:false
// CHECK-LABEL: func.func @advice(%arg0:i32) {
// CHECK-NEXT:  tilegpu.roles
func.func @advice(%n: i32) {
  tilegpu.advise_persistence
  tilegpu.advise_splits %n
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 1 {}
  }
  return
}
