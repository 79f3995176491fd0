// RUN: quartile-opt %s --split-input-file --verify-diagnostics

func.func @shapes(%x: tensor<4xf32>, %y: tensor<8xf32>) {
  // expected-error @below {{differ in shape: 4 and 8}}
  // expected-error @below {{failed to infer returned types}}
  %0:2 = tile.reduce %x, %y axis 0 : (tensor<4xf32>, tensor<8xf32>) -> (f32, f32) {
  ^bb0(%a: f32, %b: f32, %c: f32, %d: f32):
    tile.yield %a, %b : f32, f32
  }
  return
}

// -----

func.func @axis(%x: tensor<4xf32>) {
  // expected-error @below {{4 has no axis 1}}
  // expected-error @below {{failed to infer returned types}}
  %0 = tile.scan %x axis 1 : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}

// -----

func.func @arguments(%x: tensor<4xf32>) {
  // expected-error @below {{the combiner must take ('f32', 'f32'), not ('f32')}}
  %0 = tile.reduce %x axis 0 : (tensor<4xf32>) -> f32 {
  ^bb0(%a: f32):
    tile.yield %a : f32
  }
  return
}

// -----

func.func @results(%x: tensor<4xf32>) {
  // expected-error @below {{the combiner must give ('f32')}}
  %0 = tile.reduce %x axis 0 : (tensor<4xf32>) -> f32 {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a, %b : f32, f32
  }
  return
}

// -----

func.func @effects(%x: tensor<4xf32>) {
  %0 = tile.reduce %x axis 0 : (tensor<4xf32>) -> f32 {
  ^bb0(%a: f32, %b: f32):
    // expected-error @below {{a combiner can only compute on scalars}}
    tile.barrier
    tile.yield %a : f32
  }
  return
}

// -----

func.func @nothing() {
  // expected-error @below {{there is no tile to combine}}
  // expected-error @below {{failed to infer returned types}}
  tile.reduce axis 0 : () -> () {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}

// -----

func.func @terminator(%x: tensor<4xf32>) {
  // expected-error @below {{the combiner must end in tile.yield}}
  %0 = tile.reduce %x axis 0 : (tensor<4xf32>) -> f32 {
  ^bb0(%a: f32, %b: f32):
    llvm.unreachable
  }
  return
}
