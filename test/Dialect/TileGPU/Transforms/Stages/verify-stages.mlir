// RUN: %with-layouts %s | quartile-opt --tilegpu-verify-stages --verify-diagnostics

!one = !tilegpu.ring<!lhs>

func.func @an_operand_with_effects(%n: i32, %m: i32, %p: !tile.ptr<i32>) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %m step %n : i32 {
        tilegpu.stage "a" ahead 1
        // expected-error @below {{a stage needs this 'tile.load'}}
        %0 = tile.load %p : !tile.ptr<i32>
        %1 = arith.addi %0, %i {tilegpu.stage = "a"} : i32
      }
    }
  }
  return
}

func.func @an_operand_of_a_later_stage(%n: i32, %m: i32) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %m step %n : i32 {
        tilegpu.stage "a" ahead 1
        tilegpu.stage "b" ahead 1
        // expected-error @below {{a stage needs this 'arith.muli'}}
        %0 = arith.muli %i, %i {tilegpu.stage = "b"} : i32
        %1 = arith.addi %0, %i {tilegpu.stage = "a"} : i32
      }
    }
  }
  return
}

func.func @memory_that_changes(%n: i32, %m: i32, %p: !tile.ptr<i32>) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %m step %n : i32 {
        tilegpu.stage "a" ahead 1
        // expected-error @below {{reads memory that may change before its trip}}
        %0 = tile.load %p {tilegpu.stage = "a"} : !tile.ptr<i32>
        tile.store %p, %i : !tile.ptr<i32>
      }
    }
  }
  return
}

func.func @a_store(%n: i32, %m: i32, %p: !tile.ptr<i32>) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %m step %n : i32 {
        tilegpu.stage "a" ahead 1
        // expected-error @below {{has effects that cannot run ahead}}
        tile.store %p, %i {tilegpu.stage = "a"} : !tile.ptr<i32>
      }
    }
  }
  return
}

func.func @a_release_before_the_read(%n: i32, %m: i32) {
  %ring = tilegpu.ring ["a"] depth 4 : !one
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %m step %n : i32 {
        tilegpu.stage "a" ahead 1
        %slot, %in = tilegpu.ring.wait %ring by threads {tilegpu.stage = "a"} : !one
        // expected-error @below {{would use a slot that has been handed on}}
        %0 = tilegpu.load_shared %in : !lhs -> tensor<128x64xf16>
        tilegpu.ring.release %ring[%slot] by threads {tilegpu.stage = "a"} : !one
      }
    }
  }
  return
}

func.func @slots_out_of_turn(%n: i32, %m: i32) {
  %ring = tilegpu.ring ["k or v"] depth 4 : !one
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %m step %n : i32 {
        tilegpu.stage "a" ahead 1
        // expected-error @below {{would take the slots of its ring out of turn}}
        %0:2 = tilegpu.ring.wait %ring by threads {tilegpu.stage = "a"} : !one
        tilegpu.ring.release %ring[%0#0] by threads {tilegpu.stage = "a"} : !one
        %1:2 = tilegpu.ring.wait %ring by threads : !one
        tilegpu.ring.release %ring[%1#0] by threads : !one
      }
    }
  }
  return
}

func.func @a_buffer_of_all_trips(%n: i32, %m: i32, %b: !lhs) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %m step %n : i32 {
        tilegpu.stage "a" ahead 1
        // expected-error @below {{would overtake a use of its buffer}}
        %0 = tilegpu.load_shared %b {tilegpu.stage = "a"} : !lhs -> tensor<128x64xf16>
        tilegpu.store_shared %0, %b : tensor<128x64xf16>, !lhs
      }
    }
  }
  return
}

func.func @a_product_in_flight(%n: i32, %m: i32, %a: !lhs64, %b: !rhs, %c: !sums) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %m step %n : i32 {
        tilegpu.stage "a" ahead 1
        // expected-error @below {{needs a wait with nothing pending that is as far ahead}}
        %0 = tilegpu.wgmma %a, %b, %c {tilegpu.stage = "a"} : !lhs64, !rhs, !sums
        %1 = tilegpu.wgmma_wait %0 pending 0 : !sums
      }
    }
  }
  return
}

func.func @too_far_to_peel(%n: i32, %m: i32, %b: !lhs) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %m step %n : i32 {
        // expected-error @below {{can be only one trip ahead}}
        tilegpu.stage "a" ahead 2
        %0 = tilegpu.load_shared %b {tilegpu.stage = "a"} : !lhs -> tensor<128x64xf16>
        %1 = arith.negf %0 : tensor<128x64xf16>
      }
    }
  }
  return
}

func.func @more_fills_than_slots(%n: i32, %m: i32) {
  %ring = tilegpu.ring ["a"] depth 2 : !one
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      // expected-error @below {{the stages of this loop deadlock}}
      scf.for %i = %n to %m step %n : i32 {
        // expected-note @below {{role 'compute' waits for a free slot of ["a"], of depth 2}}
        %0:2 = tilegpu.ring.acquire %ring by tma {tilegpu.stage = "a"} : !one
        tilegpu.ring.commit %ring[%0#0] by tma {tilegpu.stage = "a"} : !one
        %1:2 = tilegpu.ring.wait %ring by mma : !one
        tilegpu.ring.release %ring[%1#0] by mma : !one
        tilegpu.stage "a" ahead 3
      }
    }
  }
  return
}

// The next question comes only after this one's answer.
func.func @roles_that_wait_for_each_other(%n: i32, %m: i32) {
  %questions = tilegpu.ring ["question"] depth 4 : !one
  %answers = tilegpu.ring ["answer"] depth 4 : !one
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      // expected-error @below {{the stages of this loop deadlock}}
      scf.for %i = %n to %m step %n : i32 {
        tilegpu.stage "a" ahead 1
        // expected-note @below {{role 'compute' waits for a full slot of ["question"]}}
        %0:2 = tilegpu.ring.wait %questions by threads {tilegpu.stage = "a"} : !one
        tilegpu.ring.release %questions[%0#0] by threads {tilegpu.stage = "a"} : !one
        %1:2 = tilegpu.ring.acquire %answers by threads : !one
        tilegpu.ring.commit %answers[%1#0] by threads : !one
      }
    }
    tilegpu.role "other" warps 4 {
      scf.for %i = %n to %m step %n : i32 {
        %0:2 = tilegpu.ring.acquire %questions by threads : !one
        tilegpu.ring.commit %questions[%0#0] by threads : !one
        // expected-note @below {{role 'other' waits for a full slot of ["answer"]}}
        %1:2 = tilegpu.ring.wait %answers by threads : !one
        tilegpu.ring.release %answers[%1#0] by threads : !one
      }
    }
  }
  return
}
