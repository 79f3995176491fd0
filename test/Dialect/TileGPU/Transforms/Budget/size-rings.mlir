// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_100a --tilegpu-size-rings --split-input-file --verify-diagnostics | FileCheck %s

!one = !tilegpu.ring<!lhs>

// CHECK-LABEL: @no_more_slots_than_uses
// CHECK:       ["once"] depth 1
// CHECK:       ["twice"] depth 2
// CHECK:       ["given"] depth 3
func.func @no_more_slots_than_uses() {
  %once = tilegpu.ring ["once"] : !one
  %twice = tilegpu.ring ["twice"] : !one
  %given = tilegpu.ring ["given"] depth 3 : !one
  tilegpu.roles {
    tilegpu.role "load" warps 1 {
      %0:2 = tilegpu.ring.acquire %once by tma : !one
      %1:2 = tilegpu.ring.acquire %twice by tma : !one
      %2:2 = tilegpu.ring.acquire %twice by tma : !one
      %3:2 = tilegpu.ring.acquire %given by tma : !one
    }
  }
  return
}

// -----

!four = !tilegpu.ring<!lhs, !lhs, !lhs, !lhs>

// A slot takes 64 of the 227 KiB.
// CHECK-LABEL: @as_many_as_fit
// CHECK:       depth 3
func.func @as_many_as_fit(%n: i32) attributes {tile.num_stages = 5 : i32} {
  %ring = tilegpu.ring ["a", "b", "c", "d"] : !four
  tilegpu.roles {
    tilegpu.role "load" warps 1 {
      scf.for %i = %n to %n step %n : i32 {
        %0:5 = tilegpu.ring.acquire %ring by tma : !four
      }
    }
  }
  return
}

// -----

// CHECK-LABEL: @stages_are_for_loads
// CHECK:       ["scales"] depth 20
// CHECK:       ["sum"] depth 2 :
func.func @stages_are_for_loads(%n: i32) attributes {tile.num_stages = 20 : i32} {
  %scales = tilegpu.ring ["scales"] : !tilegpu.ring<!atoms>
  %sum = tilegpu.ring ["sum"] : !tilegpu.ring<!acc>
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %n step %n : i32 {
        %0:2 = tilegpu.ring.acquire %scales by tma : !tilegpu.ring<!atoms>
        %1:2 = tilegpu.ring.acquire %sum by mma : !tilegpu.ring<!acc>
      }
    }
  }
  return
}

// -----

// CHECK-LABEL: @stages_count_trips
// CHECK:       depth 12
func.func @stages_count_trips(%n: i32) attributes {tile.num_stages = 6 : i32} {
  %ring = tilegpu.ring ["k or v"] : !tilegpu.ring<!atoms>
  tilegpu.roles {
    tilegpu.role "load" warps 1 {
      scf.for %i = %n to %n step %n : i32 {
        %0:2 = tilegpu.ring.acquire %ring by tma : !tilegpu.ring<!atoms>
        %1:2 = tilegpu.ring.acquire %ring by tma : !tilegpu.ring<!atoms>
      }
    }
  }
  return
}

// -----

// expected-error @below {{the kernel must have exactly one 'tilegpu.roles'}}
func.func @roles_were_not_split() {
  return
}

// -----

// The sums fill tensor memory, so scales that can take turns do.
// CHECK-LABEL: @scales_that_are_declared_in_a_branch
// CHECK:       tilegpu.alloc "second"
// CHECK-NOT:   tilegpu.alloc "third"
// CHECK:       tilegpu.alloc "first"
func.func @scales_that_are_declared_in_a_branch(%is: i1, %atoms: !atoms) {
  %sums = tilegpu.ring ["sums"] depth 32 : !tilegpu.ring<!acc>
  %second = tilegpu.alloc "second" : !lhs_scales
  %third = tilegpu.alloc "third" : !lhs_scales
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.if %is {
        %first = tilegpu.alloc "first" : !lhs_scales
        tilegpu.copy_scales %atoms, %first : !atoms, !lhs_scales
      }
      tilegpu.copy_scales %atoms, %second : !atoms, !lhs_scales
      tilegpu.copy_scales %atoms, %third : !atoms, !lhs_scales
    }
  }
  return
}

// -----

!one = !tilegpu.ring<!lhs>
!two = !tilegpu.ring<!lhs, !lhs>

// CHECK-LABEL: @inner_loops_go_first
// CHECK:       ["each program"] depth 2
// CHECK:       ["before", "after"] depth 1
// CHECK:       ["each", "trip"] depth 5
func.func @inner_loops_go_first(%n: i32) {
  %outer = tilegpu.ring ["each program"] : !one
  %twice = tilegpu.ring ["before", "after"] : !two
  %inner = tilegpu.ring ["each", "trip"] : !two
  tilegpu.roles {
    tilegpu.role "load" warps 1 {
      %0:3 = tilegpu.ring.acquire %twice by tma : !two
      scf.for %i = %n to %n step %n : i32 {
        %1:2 = tilegpu.ring.acquire %outer by tma : !one
        scf.for %j = %n to %n step %n : i32 {
          %2:3 = tilegpu.ring.acquire %inner by tma : !two
        }
      }
      %3:3 = tilegpu.ring.acquire %twice by tma : !two
    }
  }
  return
}
