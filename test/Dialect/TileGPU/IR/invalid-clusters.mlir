// RUN: quartile-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{a cluster has 1, 2, 4 or 8 parts, at least one split, and at most 8 CTAs}}
func.func private @three_parts() attributes {tilegpu.cluster = #tilegpu.cluster<parts = 3>}

// -----

// expected-error @below {{a cluster has 1, 2, 4 or 8 parts, at least one split, and at most 8 CTAs}}
func.func private @no_splits() attributes {tilegpu.cluster = #tilegpu.cluster<splits = 0>}

// -----

// expected-error @below {{a cluster has 1, 2, 4 or 8 parts, at least one split, and at most 8 CTAs}}
func.func private @sixteen_ctas() attributes {tilegpu.cluster = #tilegpu.cluster<parts = 2, splits = 8>}

// -----

// expected-error @below {{only two parts make a pair, and only a pair swaps}}
func.func private @a_pair_of_one() attributes {tilegpu.cluster = #tilegpu.cluster<pair = true>}

// -----

// expected-error @below {{only two parts make a pair, and only a pair swaps}}
func.func private @swapped_but_no_pair() attributes {tilegpu.cluster = #tilegpu.cluster<parts = 2, swapped = true>}

// -----

// expected-error @below {{tilegpu.cluster must be a cluster, and stand on a kernel}}
func.func private @a_number() attributes {tilegpu.cluster = 2}

// -----

func.func @on_an_op() {
  // expected-error @below {{must be a cluster, and stand on a kernel}}
  %0 = tilegpu.cluster_id {tilegpu.cluster = #tilegpu.cluster<parts = 2>}
  return
}

// -----

func.func @join_without_a_pair(%x: tensor<8x8xf32>) {
  // expected-error @below {{needs a pair of CTAs, and must double the columns}}
  %0 = tilegpu.join_pair %x : tensor<8x8xf32> -> tensor<8x16xf32>
  return
}

// -----

func.func @join_rows(%x: tensor<8x8xf32>) attributes {tilegpu.cluster = #tilegpu.cluster<parts = 2, pair = true>} {
  // expected-error @below {{needs a pair of CTAs, and must double the columns}}
  %0 = tilegpu.join_pair %x : tensor<8x8xf32> -> tensor<16x8xf32>
  return
}

// -----

func.func @a_quarter_for_each_of_two(%x: tensor<8x8xf32>) attributes {tilegpu.cluster = #tilegpu.cluster<splits = 2>} {
  // expected-error @below {{must give one of 2 shares of each tile}}
  %0 = tilegpu.sum_splits %x axis 0 : tensor<8x8xf32> -> tensor<2x8xf32>
  return
}

// -----

func.func @one_share_for_two_tiles(%x: tensor<8x8xf32>) attributes {tilegpu.cluster = #tilegpu.cluster<splits = 2>} {
  // expected-error @below {{must give one of 2 shares of each tile}}
  %0 = tilegpu.sum_splits %x, %x axis 0 : tensor<8x8xf32>, tensor<8x8xf32> -> tensor<4x8xf32>
  return
}

// -----

!tiny = !tilegpu.buffer<2x2xf32, #tilegpu.layout<2x2, offset = [[0, 1], [1, 0]]>>
func.func @another_shape(%b: !tiny) {
  // expected-error @below {{cannot change the shape or element type}}
  %0 = tilegpu.load_remote %b flip 0 : !tiny -> tensor<1x2xf32>
  return
}

// -----

!tiny = !tilegpu.buffer<2x2xf32, #tilegpu.layout<2x2, offset = [[0, 1], [1, 0]]>>
func.func @no_such_split(%b: !tiny) attributes {tilegpu.cluster = #tilegpu.cluster<splits = 2>} {
  // expected-error @below {{reads beyond the 2 splits}}
  %0 = tilegpu.load_remote %b flip 2 : !tiny -> tensor<2x2xf32>
  return
}
