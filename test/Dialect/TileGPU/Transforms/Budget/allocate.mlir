// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_100a --tilegpu-allocate | FileCheck %s

// CHECK-LABEL: @by_falling_alignment
// CHECK:       "small" at 32768
// CHECK:       ["a"] depth 2 at [0] barriers 32896
// CHECK:       tilegpu.roles shared 32928 {
func.func @by_falling_alignment() {
  %small = tilegpu.alloc "small" : !tilegpu.buffer<2xf32, #tilegpu.layout<2, offset = [[1]]>>
  %ring = tilegpu.ring ["a"] depth 2 : !tilegpu.ring<!lhs>
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {}
  }
  return
}

// CHECK-LABEL: @columns_are_a_power_of_two
// CHECK:       ["sum"] depth 2 at [{{0|16}}] barriers 0
// CHECK:       "scales" at {{0|32}}
// CHECK:       tilegpu.roles shared 40 columns 64 mailbox 32
func.func @columns_are_a_power_of_two() {
  %ring = tilegpu.ring ["sum"] depth 2 : !tilegpu.ring<!acc>
  %scales = tilegpu.alloc "scales" : !lhs_scales
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {}
  }
  return
}

// CHECK-LABEL: @scratch_where_warps_exchange
// CHECK:       tilegpu.role "compute" warps 4 scratch 0 {
// CHECK:       tilegpu.role "load" warps 1 {
#crossed = #tilegpu.layout<128x16, register = [[0, 1], [0, 2], [0, 4], [0, 8]], lane = [[32, 0], [64, 0], [4, 0], [8, 0], [16, 0]], warp = [[1, 0], [2, 0]]>
func.func @scratch_where_warps_exchange(%x: !rows) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %0 = tilegpu.convert_layout %x : !rows -> tensor<128x16xf32, #crossed>
    }
    tilegpu.role "load" warps 1 {}
  }
  return
}

// An even share of the registers would be 168.
// CHECK-LABEL: @a_large_accumulator_takes_registers
// CHECK:       tilegpu.role "compute" warps 8 registers 2{{[0-9][0-9]}} {
// CHECK:       tilegpu.role "load" warps 1 registers {{[0-9][0-9]}} {
func.func @a_large_accumulator_takes_registers(%a: tensor<256x64xf16>,
    %b: !tilegpu.buffer<64x128xf16, #halves_t>, %c: tensor<256x128xf32>) {
  tilegpu.roles {
    tilegpu.role "compute" warps 8 {
      %0 = tilegpu.wgmma %a, %b, %c
         : tensor<256x64xf16>, !tilegpu.buffer<64x128xf16, #halves_t>, tensor<256x128xf32>
    }
    tilegpu.role "load" warps 1 {}
  }
  return
}

// Apart, the slots and the scales would take 48 columns.
// CHECK-LABEL: @overlapped_slots
// CHECK:       ["sum"] depth 2 overlap 8 at [0]
// CHECK:       "scales" at 24
// CHECK:       columns 32
func.func @overlapped_slots() {
  %ring = tilegpu.ring ["sum"] depth 2 overlap 8 : !tilegpu.ring<!acc>
  %scales = tilegpu.alloc "scales" : !tilegpu.buffer<128x8xf8E4M3FN, #tilegpu.layout<128x8, lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [0, 0], [0, 0]], column = [[0, 1], [0, 2], [32, 0], [64, 0], [0, 4]]>>
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {}
  }
  return
}

// A buffer outside the rings may still be in use, so the sums keep clear of it.
// CHECK-LABEL: @sums_lie_over_the_operands
// CHECK:       "kept" at 32768
// CHECK:       ["a"] depth 1 at [0]
// CHECK:       ["x", "y"] reuses_memory depth 1 at [0, 16384]
// CHECK:       tilegpu.roles shared 49184
func.func @sums_lie_over_the_operands() {
  %kept = tilegpu.alloc "kept" : !lhs
  %ring = tilegpu.ring ["a"] depth 1 : !tilegpu.ring<!lhs>
  %sums = tilegpu.ring ["x", "y"] reuses_memory depth 1 : !tilegpu.ring<!lhs, !lhs>
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {}
  }
  return
}
