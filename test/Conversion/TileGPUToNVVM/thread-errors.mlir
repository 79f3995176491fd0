// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --convert-tilegpu-to-nvvm --split-input-file --verify-diagnostics

// expected-error @below {{a kernel takes only scalars and returns nothing}}
func.func @result(%x: i32) -> i32 {
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {}
  }
  return %x : i32
}

// -----

func.func @no_layout() {
  // expected-error @below {{cannot lower a value of type 'tensor<32xi32>'}}
  %i = tile.arange 0 : tensor<32xi32>
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {}
  }
  return
}

// -----

#one_warp = #tilegpu.layout<32, register = [], lane = [[1], [2], [4], [8], [16]], warp = []>
func.func @too_few_warps() {
  tilegpu.roles {
    tilegpu.role "compute" warps 2 {
      // expected-error @below {{does not spread it over the warps of a role}}
      %i = tile.arange 0 : tensor<32xi32, #one_warp>
    }
  }
  return
}

// -----

func.func @no_scratch(%p: !tile.ptr<i32>) {
  tilegpu.roles {
    tilegpu.role "compute" warps 2 {
      // expected-error @below {{needs a role that has scratch memory}}
      %x = tile.load %p volatile : !tile.ptr<i32>
      tile.store %p, %x : !tile.ptr<i32>
    }
  }
  return
}

// -----

#up = #tilegpu.layout<4, register = [], lane = [[1], [2], [0], [0], [0]], warp = []>
#down = #tilegpu.layout<2x2, register = [], lane = [[1, 0], [0, 1], [0, 0], [0, 0], [0, 0]], warp = []>
func.func @reshape_that_moves_data() {
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {
      %i = tile.arange 0 : tensor<4xi32, #up>
      // expected-error @below {{has layouts that would move elements between threads}}
      %m = tile.reshape %i : tensor<4xi32, #up> -> tensor<2x2xi32, #down>
    }
  }
  return
}

// -----

func.func @narrow_arithmetic(%x: f8E5M2) {
  // expected-error @below {{floats of 8 bits or less can only be moved}}
  %y = arith.addf %x, %x : f8E5M2
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {}
  }
  return
}

// -----

func.func @rounding(%x: f32) {
  // expected-error @below {{cannot round downward to 'f16'}}
  %y = arith.truncf %x downward : f32 to f16
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {}
  }
  return
}

// -----

func.func @constraint_letter(%x: f32) {
  // expected-error @below {{constraint 'm' must be one of}}
  %y = tile.inline_asm "mov.b32 $0, $1;", "=r,m" pack 1 (%x) : (f32) -> f32
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {}
  }
  return
}

// -----

func.func @packed_booleans(%x: i1) {
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {
      // expected-error @below {{inline assembly cannot pack booleans}}
      %y = tile.inline_asm "mov.b32 $0, $1;", "=r,r" pack 2 (%x) : (i1) -> i16
    }
  }
  return
}

// -----

#pair = #tilegpu.layout<2, register = [[1]], lane = [[0], [0], [0], [0], [0]], warp = []>
func.func @unknown_op_in_a_combiner() {
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {
      %x = arith.constant dense<1.0> : tensor<2xf32, #pair>
      %y = tile.reduce %x axis 0 : (tensor<2xf32, #pair>) -> f32 {
      ^bb0(%a: f32, %b: f32):
        // expected-error @below {{'math.atan2' op has no lowering for this target}}
        %c = math.atan2 %a, %b : f32
        tile.yield %c : f32
      }
    }
  }
  return
}

// -----

#pair = #tilegpu.layout<2, register = [[1]], lane = [[0], [0], [0], [0], [0]], warp = []>
func.func @varying_constant() {
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {
      // expected-error @below {{a constant tile must be the same everywhere}}
      %x = arith.constant dense<[1, 2]> : tensor<2xi32, #pair>
    }
  }
  return
}

// -----

#apart = #tilegpu.layout<2, register = [], lane = [[1], [0], [0], [0], [0]], warp = []>
!byte = !tilegpu.buffer<2xf4E2M1FN, #tilegpu.layout<2, offset = [[1]]>>
func.func @two_threads_write_a_byte(%buffer: !byte) {
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {
      %x = tilegpu.load_shared %buffer : !byte -> tensor<2xf4E2M1FN, #apart>
      // expected-error @below {{needs both halves of each byte in one thread}}
      tilegpu.store_shared %x, %buffer : tensor<2xf4E2M1FN, #apart>, !byte
    }
  }
  return
}
