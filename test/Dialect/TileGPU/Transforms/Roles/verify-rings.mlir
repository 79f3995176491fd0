// RUN: %with-layouts %s | quartile-opt --tilegpu-verify-rings --split-input-file --verify-diagnostics

!one = !tilegpu.ring<!lhs>

func.func @released_a_trip_later(%from: i32, %to: i32, %step: i32, %holds: i1) {
  %ring = tilegpu.ring ["a"] : !one
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %none = tilegpu.ring.no_slot
      %last = scf.for %i = %from to %to step %step iter_args(%held = %none) -> !tilegpu.slot : i32 {
        %full:2 = tilegpu.ring.wait %ring by threads : !one
        tilegpu.ring.release %ring[%held] by threads : !one
        scf.yield %full#0 : !tilegpu.slot
      }
      tilegpu.ring.release %ring[%last] by threads : !one
    }
    tilegpu.role "transform" warps 4 {
      scf.for %i = %from to %to step %step : i32 {
        %empty:2 = tilegpu.ring.acquire %ring by threads : !one
        tilegpu.ring.commit %ring[%empty#0] by threads : !one
      }
    }
  }
  return
}

// -----

!one = !tilegpu.ring<!lhs>

func.func @no_consumer(%from: i32, %to: i32, %step: i32, %holds: i1) {
  // expected-note @below {{the ring holds ["a"]}}
  %ring = tilegpu.ring ["a"] : !one
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      tile.barrier
    }
    tilegpu.role "transform" warps 4 {
      // expected-error @below {{nothing waits for this fill of a ring}}
      %empty:2 = tilegpu.ring.acquire %ring by threads : !one
      tilegpu.ring.commit %ring[%empty#0] by threads : !one
    }
  }
  return
}

// -----

!one = !tilegpu.ring<!lhs>

func.func @one_more_fill(%from: i32, %to: i32, %step: i32, %holds: i1) {
  // expected-note @below {{the ring holds ["a"]}}
  %ring = tilegpu.ring ["a"] : !one
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %from to %to step %step : i32 {
        %full:2 = tilegpu.ring.wait %ring by threads : !one
        tilegpu.ring.release %ring[%full#0] by threads : !one
      }
    }
    tilegpu.role "transform" warps 4 {
      scf.for %i = %from to %to step %step : i32 {
        %empty:2 = tilegpu.ring.acquire %ring by threads : !one
        tilegpu.ring.commit %ring[%empty#0] by threads : !one
      }
      // expected-error @below {{this fill of a ring has no wait by the threads of role 'compute'}}
      %empty:2 = tilegpu.ring.acquire %ring by threads : !one
      tilegpu.ring.commit %ring[%empty#0] by threads : !one
    }
  }
  return
}

// -----

!one = !tilegpu.ring<!lhs>

func.func @one_more_wait(%from: i32, %to: i32, %step: i32, %holds: i1) {
  // expected-note @below {{the ring holds ["a"]}}
  %ring = tilegpu.ring ["a"] : !one
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %from to %to step %step : i32 {
        %full:2 = tilegpu.ring.wait %ring by threads : !one
        tilegpu.ring.release %ring[%full#0] by threads : !one
      }
      // expected-error @below {{this wait by the threads of role 'compute' has no fill of its ring}}
      %full:2 = tilegpu.ring.wait %ring by threads : !one
      tilegpu.ring.release %ring[%full#0] by threads : !one
    }
    tilegpu.role "transform" warps 4 {
      scf.for %i = %from to %to step %step : i32 {
        %empty:2 = tilegpu.ring.acquire %ring by threads : !one
        tilegpu.ring.commit %ring[%empty#0] by threads : !one
      }
    }
  }
  return
}

// -----

!one = !tilegpu.ring<!lhs>

func.func @other_trips(%from: i32, %to: i32, %step: i32, %holds: i1) {
  // expected-note @below {{the ring holds ["a"]}}
  %ring = tilegpu.ring ["a"] : !one
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %from to %step step %step : i32 {
        %full:2 = tilegpu.ring.wait %ring by threads : !one
        tilegpu.ring.release %ring[%full#0] by threads : !one
      }
    }
    tilegpu.role "transform" warps 4 {
      scf.for %i = %from to %to step %step : i32 {
        // expected-error @below {{this fill of a ring has no wait by the threads of role 'compute'}}
        %empty:2 = tilegpu.ring.acquire %ring by threads : !one
        tilegpu.ring.commit %ring[%empty#0] by threads : !one
      }
    }
  }
  return
}

// -----

!one = !tilegpu.ring<!lhs>

func.func @a_wait_in_a_branch(%from: i32, %to: i32, %step: i32, %holds: i1) {
  // expected-note @below {{the ring holds ["a"]}}
  %ring = tilegpu.ring ["a"] : !one
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.if %holds {
        %full:2 = tilegpu.ring.wait %ring by threads : !one
        tilegpu.ring.release %ring[%full#0] by threads : !one
      }
    }
    tilegpu.role "transform" warps 4 {
      // expected-error @below {{this fill of a ring has no wait by the threads of role 'compute'}}
      %empty:2 = tilegpu.ring.acquire %ring by threads : !one
      tilegpu.ring.commit %ring[%empty#0] by threads : !one
    }
  }
  return
}

// -----

!one = !tilegpu.ring<!lhs>

func.func @released_twice(%from: i32, %to: i32, %step: i32, %holds: i1) {
  // expected-note @below {{the ring holds ["a"]}}
  %ring = tilegpu.ring ["a"] : !one
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      // expected-error @below {{this slot must be handed on once, not 2 times}}
      %full:2 = tilegpu.ring.wait %ring by threads : !one
      tilegpu.ring.release %ring[%full#0] by threads : !one
      tilegpu.ring.release %ring[%full#0] by threads : !one
    }
    tilegpu.role "transform" warps 4 {
      %empty:2 = tilegpu.ring.acquire %ring by threads : !one
      tilegpu.ring.commit %ring[%empty#0] by threads : !one
    }
  }
  return
}

// -----

!one = !tilegpu.ring<!lhs>

func.func @released_in_a_branch(%from: i32, %to: i32, %step: i32, %holds: i1) {
  // expected-note @below {{the ring holds ["a"]}}
  %ring = tilegpu.ring ["a"] : !one
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      // expected-error @below {{this slot is not handed on in its own block}}
      %full:2 = tilegpu.ring.wait %ring by threads : !one
      scf.if %holds {
        tilegpu.ring.release %ring[%full#0] by threads : !one
      }
    }
    tilegpu.role "transform" warps 4 {
      %empty:2 = tilegpu.ring.acquire %ring by threads : !one
      tilegpu.ring.commit %ring[%empty#0] by threads : !one
    }
  }
  return
}
