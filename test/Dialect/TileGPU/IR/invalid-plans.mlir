// RUN: quartile-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{tilegpu.roles must list roles of different names}}
func.func @twice() attributes {tilegpu.roles = [#tilegpu.role<"a" warps 4>, #tilegpu.role<"a" warps 1>]} {
  return
}

// -----

// expected-error @below {{needs a power of two of warps up to 32, not 3}}
func.func @odd_warps() attributes {tilegpu.roles = [#tilegpu.role<"a" warps 3>]} {
  return
}

// -----

func.func @no_such_stage(%n: i32) {
  scf.for %i = %n to %n step %n : i32 {
    tilegpu.stage "a" ahead 1
    // expected-error @below {{tilegpu.stage must name a stage of the loop}}
    %0 = arith.addi %i, %i {tilegpu.stage = "b"} : i32
  }
  return
}

// -----

func.func @one_name(%n: i32) {
  scf.for %i = %n to %n step %n : i32 {
    tilegpu.stage "a" ahead 1
    // expected-error @below {{has the name of an earlier stage of its loop}}
    tilegpu.stage "a" ahead 2
  }
  return
}

// -----

func.func @trips_of_no_loop(%n: i32) {
  // expected-error @below {{tilegpu.trips must be a kind of trips, and stand on a loop}}
  %0 = arith.addi %n, %n {tilegpu.trips = #tilegpu.trips<pieces>} : i32
  return
}

// -----

// expected-error @below {{unknown attribute tilegpu.rol}}
func.func @misspelt() attributes {tilegpu.rol} {
  return
}

// -----

// expected-error @below {{tilegpu.fallback must be a fallback, and stand on a module}}
func.func @fallback_of_a_kernel() attributes {tilegpu.fallback = #tilegpu.fallback<spills>} {
  return
}
