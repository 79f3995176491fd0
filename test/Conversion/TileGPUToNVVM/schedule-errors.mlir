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

// -----

func.func @deepened_after_allocation() {
  // expected-error @below {{does not fit in the kernel's memory}}
  %ring = tilegpu.ring ["a"] depth 2 at [0] barriers 16384 : !tilegpu.ring<!lhs>
  tilegpu.roles shared 16400 {
    tilegpu.role "compute" warps 4 {}
  }
  return
}

// -----

func.func @no_commit() {
  %ring = tilegpu.ring ["a"] depth 1 at [0] barriers 16384 : !tilegpu.ring<!lhs>
  tilegpu.roles shared 16400 {
    tilegpu.role "compute" warps 4 {
      // expected-error @below {{never hands its slot on}}
      %slot, %a = tilegpu.ring.acquire %ring by threads : !tilegpu.ring<!lhs>
    }
  }
  return
}

// -----

func.func @unknown_ring(%ring: !tilegpu.ring<!lhs>, %slot: !tilegpu.slot) {
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 4 {
      // expected-error @below {{must name a 'tilegpu.ring' directly}}
      tilegpu.ring.release %ring[%slot] by threads : !tilegpu.ring<!lhs>
    }
  }
  return
}

// -----

func.func @registers_that_nobody_gives_up() {
  // expected-error @below {{takes more registers than the 168 that each thread starts with}}
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 8 registers 240 {}
    tilegpu.role "load" warps 1 registers 40 {}
  }
  return
}

// -----

func.func @a_pairs_ring_read_by_threads() attributes {tilegpu.cluster = #tilegpu.cluster<parts = 2, pair = true>} {
  // expected-error @below {{feeds a pair's MMAs, so threads or TMA must fill it, and nothing else read it}}
  %ring = tilegpu.ring ["a"] depth 1 at [0] barriers 16384 : !tilegpu.ring<!lhs>
  tilegpu.roles shared 16400 {
    tilegpu.role "compute" warps 4 {
      %empty, %to = tilegpu.ring.acquire %ring by threads : !tilegpu.ring<!lhs>
      tilegpu.ring.commit %ring[%empty] by threads : !tilegpu.ring<!lhs>
      %read, %x = tilegpu.ring.wait %ring by threads : !tilegpu.ring<!lhs>
      tilegpu.ring.release %ring[%read] by threads : !tilegpu.ring<!lhs>
      %used, %y = tilegpu.ring.wait %ring by mma : !tilegpu.ring<!lhs>
      tilegpu.ring.release %ring[%used] by mma : !tilegpu.ring<!lhs>
    }
  }
  return
}

// -----

func.func @tma_across_the_cluster() attributes {tilegpu.cluster = #tilegpu.cluster<splits = 2>} {
  // expected-error @below {{spans the cluster, so only threads may use it}}
  %ring = tilegpu.ring ["a"] across_cluster depth 1 at [0] barriers 16384 : !tilegpu.ring<!lhs>
  tilegpu.roles shared 16400 {
    tilegpu.role "load" warps 1 {
      %slot, %to = tilegpu.ring.acquire %ring by tma : !tilegpu.ring<!lhs>
      tilegpu.ring.commit %ring[%slot] by tma : !tilegpu.ring<!lhs>
    }
  }
  return
}

// -----

func.func @advance_in_shared_memory(%scales: !atoms, %rows: i32) {
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 4 {
      // expected-error @below {{can advance only in scales in tensor memory}}
      %0 = tilegpu.buffer.advance %scales by %rows : !atoms
    }
  }
  return
}
