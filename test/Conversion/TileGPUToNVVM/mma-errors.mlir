// RUN: %with-layouts %s | quartile-opt --convert-tilegpu-to-nvvm --split-input-file --verify-diagnostics

!unswizzled = !tilegpu.buffer<16x16xf16,
    #tilegpu.layout<16x16, offset = [[1, 0], [2, 0], [4, 0], [8, 0], [0, 1], [0, 2], [0, 4], [0, 8]]>>
!slab = !tilegpu.buffer<128x16xf16, #halves>

module attributes {tilegpu.target = "sm_100a"} {
  func.func @no_descriptor_fits(%a: !slab, %b: !unswizzled, %acc: !acc, %p: i1) {
    tilegpu.roles shared 8 columns 32 mailbox 0 {
      tilegpu.role "mma" warps 1 {
        // expected-error @below {{cannot read a factor of type}}
        tilegpu.mma %a, %b into %acc accumulate %p : !slab, !unswizzled, !acc
      }
    }
    return
  }
}

// -----

#swapped = #tilegpu.layout<128x16, register = [[0, 1], [0, 2], [0, 4], [0, 8]], lane = [[2, 0], [1, 0], [4, 0], [8, 0], [16, 0]], warp = [[32, 0], [64, 0]]>

module attributes {tilegpu.target = "sm_100a"} {
  func.func @rows_out_of_order(%acc: !acc) {
    tilegpu.roles shared 8 columns 32 mailbox 0 {
      tilegpu.role "compute" warps 4 {
        // expected-error @below {{needs whole warpgroups, and a result with one row in each thread}}
        %0 = tilegpu.load_tensor %acc : !acc -> tensor<128x16xf32, #swapped>
      }
    }
    return
  }
}

// -----

module attributes {tilegpu.target = "sm_90a"} {
  func.func @sums_by_rows(%a: !lhs, %b: !rhs) {
    tilegpu.roles shared 0 {
      tilegpu.role "compute" warps 4 {
        %zero = arith.constant dense<0.0> : !rows
        // expected-error @below {{needs whole warpgroups, and registers in the layouts of the instruction}}
        %0 = tilegpu.wgmma %a, %b, %zero : !lhs, !rhs, !rows
      }
    }
    return
  }
}

// -----

module attributes {tilegpu.target = "sm_90a"} {
  func.func @the_other_tensor_core(%a: !lhs, %b: !rhs, %acc: !acc, %p: i1) {
    tilegpu.roles shared 0 {
      tilegpu.role "mma" warps 1 {
        // expected-error @below {{has no lowering for this target}}
        tilegpu.mma %a, %b into %acc accumulate %p : !lhs, !rhs, !acc
      }
    }
    return
  }
}

// -----

#spread = #tilegpu.layout<32, lane = [[1], [2], [4], [8], [16]]>
#reversed = #tilegpu.layout<2, lane = [[1], [0], [0], [0], [0]]>

module attributes {tilegpu.target = "sm_90a"} {
  func.func @scales_in_other_lanes() {
    tilegpu.roles shared 0 {
      tilegpu.role "compute" warps 1 {
        %v = arith.constant dense<1.0> : tensor<32xf8E4M3FN, #spread>
        %s = arith.constant dense<1.0> : tensor<2xf8E8M0FNU, #reversed>
        // expected-error @below {{needs its values and scales in the threads that hold the result}}
        %0 = tile.apply_scale %v, %s
           : tensor<32xf8E4M3FN, #spread>, tensor<2xf8E8M0FNU, #reversed> -> tensor<32xf32, #spread>
      }
    }
    return
  }
}

// -----

#layout = #tilegpu.layout<128x16, register = [[0, 1], [0, 2], [0, 4], [0, 8]], lane = [[2, 0], [1, 0], [4, 0], [8, 0], [16, 0]], warp = [[32, 0], [64, 0]]>

module attributes {tilegpu.target = "sm_100a"} {
  func.func @stored_rows_out_of_order(%acc: !acc) {
    tilegpu.roles shared 8 columns 32 mailbox 0 {
      tilegpu.role "compute" warps 4 {
        %x = arith.constant dense<1.0> : tensor<128x16xf32, #layout>
        // expected-error @below {{needs whole warpgroups, and a value with one row in each thread}}
        tilegpu.store_tensor %x, %acc : tensor<128x16xf32, #layout>, !acc
      }
    }
    return
  }
}

// -----

#layout = #tilegpu.layout<128x16, register = [[0, 1], [0, 2], [0, 4]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0]], warp = [[32, 0], [64, 0], [0, 8], [0, 0]]>

module attributes {tilegpu.target = "sm_100a"} {
  func.func @warps_with_the_same_part(%acc: !acc) {
    tilegpu.roles shared 8 columns 32 mailbox 0 {
      tilegpu.role "compute" warps 16 {
        %x = arith.constant dense<1.0> : tensor<128x16xf32, #layout>
        // expected-error @below {{has too few columns for 16 warps}}
        tilegpu.store_tensor %x, %acc : tensor<128x16xf32, #layout>, !acc
      }
    }
    return
  }
}
