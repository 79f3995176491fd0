// RUN: quartile-opt %s --split-input-file --verify-diagnostics

func.func @no_role() {
  // expected-error @below {{must hold 1 to 15 roles and nothing else}}
  tilegpu.roles {}
  return
}

// -----

func.func @op_between_roles() {
  // expected-error @below {{must hold 1 to 15 roles and nothing else}}
  tilegpu.roles {
    %id = tile.program_id 0
    tilegpu.role "compute" warps 4 {}
  }
  return
}

// -----

func.func @too_many_warps() {
  // expected-error @below {{needs 33 warps, but a CTA has at most 32}}
  tilegpu.roles {
    tilegpu.role "compute" warps 32 {}
    tilegpu.role "load" warps 1 {}
  }
  return
}

// -----

func.func @split_warpgroup() {
  tilegpu.roles {
    tilegpu.role "load" warps 1 {}
    // expected-error @below {{has whole warpgroups, so it cannot start at warp 1}}
    tilegpu.role "compute" warps 4 {}
  }
  return
}

// -----

func.func @three_warps() {
  tilegpu.roles {
    // expected-error @below {{needs a power of two of warps up to 32, not 3}}
    tilegpu.role "compute" warps 3 {}
  }
  return
}

// -----

func.func @odd_registers() {
  tilegpu.roles {
    // expected-error @below {{needs 24 to 256 registers in steps of 8, not 100}}
    tilegpu.role "compute" warps 4 registers 100 {}
  }
  return
}

// -----

func.func @registers_within_a_warpgroup() {
  tilegpu.roles {
    tilegpu.role "load" warps 1 registers 24 {}
    // expected-error @below {{shares a warpgroup with the role before, but not its registers}}
    tilegpu.role "mma" warps 1 registers 40 {}
  }
  return
}

// -----

func.func @odd_columns() {
  // expected-error @below {{needs a power of two of columns from 32 to 512, not 48}}
  tilegpu.roles columns 48 {
    tilegpu.role "compute" warps 4 {}
  }
  return
}

// -----

func.func @one_warpgroup_in_turns() {
  tilegpu.roles {
    // expected-error @below {{needs several warpgroups to take turns}}
    tilegpu.role "compute" warps 4 in_turns {}
  }
  return
}
