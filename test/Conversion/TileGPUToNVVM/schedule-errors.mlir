// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_100a --convert-tilegpu-to-nvvm --split-input-file --verify-diagnostics

func.func @ring_without_a_place() {
  // expected-error @below {{has not been sized and allocated}}
  %ring = tilegpu.ring ["a"] depth 2 : !tilegpu.ring<!lhs>
  tilegpu.roles shared 32800 {
    tilegpu.role "compute" warps 4 {}
  }
  return
}

// -----

func.func @buffer_without_a_place() {
  // expected-error @below {{has not been allocated}}
  // expected-error @below {{failed to legalize}}
  %a = tilegpu.alloc "a" : !lhs
  tilegpu.roles shared 16384 {
    tilegpu.role "compute" warps 4 {}
  }
  return
}

// -----

func.func @ring_op_outside_the_roles() {
  %ring = tilegpu.ring ["a"] depth 1 at [0] barriers 16384 : !tilegpu.ring<!lhs>
  // expected-error @below {{uses a ring, but is not a ring op within a role}}
  %slot, %a = tilegpu.ring.acquire %ring by threads : !tilegpu.ring<!lhs>
  tilegpu.roles shared 16400 {
    tilegpu.role "compute" warps 4 {}
  }
  return
}

// -----

func.func @no_producer() {
  // expected-error @below {{needs one producer, but has 0}}
  %ring = tilegpu.ring ["a"] depth 1 at [0] barriers 16384 : !tilegpu.ring<!lhs>
  tilegpu.roles shared 16400 {
    tilegpu.role "compute" warps 4 {}
  }
  return
}

// -----

func.func @no_tensor_memory() {
  // expected-error @below {{needs tensor memory, but the kernel has none}}
  %acc = tilegpu.alloc "sum" at 0 : !acc
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 4 {}
  }
  return
}
