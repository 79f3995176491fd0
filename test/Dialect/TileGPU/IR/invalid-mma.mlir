// RUN: %with-layouts %s | quartile-opt --split-input-file --verify-diagnostics

func.func @part_of_an_atom(%from: !atoms, %to: !rhs_scales) {
  // expected-error @below {{needs two buffers of the same whole atoms of scales}}
  tilegpu.copy_scales %from, %to : !atoms, !rhs_scales
  return
}

// -----

!natural = !tilegpu.buffer<128x16xf8E4M3FN, #halves>
func.func @natural_scales(%from: !natural, %to: !lhs_scales) {
  // expected-error @below {{needs both buffers in the layouts of scale atoms}}
  tilegpu.copy_scales %from, %to : !natural, !lhs_scales
  return
}

// -----

func.func @shapes(%a: !lhs, %acc: !acc, %p: i1) {
  // expected-error @below {{cannot multiply [128, 64] by [128, 64] into [128, 16]}}
  tilegpu.mma %a, %a into %acc accumulate %p : !lhs, !lhs, !acc
  return
}

// -----

!other = !tilegpu.buffer<64x16xbf16, #halves_t>
func.func @types(%a: !lhs, %b: !other, %acc: !acc, %p: i1) {
  // expected-error @below {{cannot multiply 'f16' by 'bf16' into 'f32'}}
  tilegpu.mma %a, %b into %acc accumulate %p : !lhs, !other, !acc
  return
}

// -----

!half = !tilegpu.buffer<64x16xf32, #acc>
func.func @few_rows(%a: !lhs64, %b: !rhs, %acc: !half, %p: i1) {
  // expected-error @below {{needs M, N and K of at least 128, 16 and 16}}
  tilegpu.mma %a, %b into %acc accumulate %p : !lhs64, !rhs, !half
  return
}

// -----

func.func @unscaled_fp4(%a: !lhs_fp4, %b: !rhs_fp4, %acc: !acc, %p: i1) {
  // expected-error @below {{needs scales to multiply FP4}}
  tilegpu.mma %a, %b into %acc accumulate %p : !lhs_fp4, !rhs_fp4, !acc
  return
}

// -----

func.func @scaled_halves(%a: !lhs, %b: !rhs, %sa: !lhs_scales, %sb: !rhs_scales, %acc: !acc, %p: i1) {
  // expected-error @below {{cannot scale 'f16' by 'f8E4M3FN' and 'f8E4M3FN'}}
  tilegpu.mma %a, %b scales(%sa, %sb : !lhs_scales, !rhs_scales) into %acc accumulate %p
      : !lhs, !rhs, !acc
  return
}

// -----

func.func @scale_shapes(%a: !lhs_fp4, %b: !rhs_fp4, %s: !lhs_scales, %acc: !acc, %p: i1) {
  // expected-error @below {{needs 16 scales for each row of lhs and each column of rhs}}
  tilegpu.mma %a, %b scales(%s, %s : !lhs_scales, !lhs_scales) into %acc accumulate %p
      : !lhs_fp4, !rhs_fp4, !acc
  return
}

// -----

func.func @wgmma_of_fp4(%a: !lhs_fp4, %b: !rhs_fp4, %c: tensor<128x16xf32>) {
  // expected-error @below {{cannot multiply FP4}}
  %0 = tilegpu.wgmma %a, %b, %c : !lhs_fp4, !rhs_fp4, tensor<128x16xf32>
  return
}

// -----

func.func @wait_for_few_rows(%c: tensor<32x16xf32>) {
  // expected-error @below {{needs M and N of at least 64 and 8}}
  %0 = tilegpu.wgmma_wait %c pending 0 : tensor<32x16xf32>
  return
}

// -----

func.func @wgmma_of_few_rows(%a: tensor<32x64xf16>, %b: !rhs, %c: tensor<32x16xf32>) {
  // expected-error @below {{needs M, N and K of at least 64, 8 and 16}}
  %0 = tilegpu.wgmma %a, %b, %c : tensor<32x64xf16>, !rhs, tensor<32x16xf32>
  return
}

// -----

!copied = !tilegpu.buffer<128x16xf32, #scales>
func.func @accumulator_layout(%a: !lhs, %b: !rhs, %acc: !copied, %p: i1) {
  // expected-error @below {{needs an accumulator with a row in each lane}}
  tilegpu.mma %a, %b into %acc accumulate %p : !lhs, !rhs, !copied
  return
}

// -----

!by_rows = !tilegpu.buffer<16x16xf8E4M3FN, #acc>
func.func @scale_layout(%a: !lhs_fp4, %b: !rhs_fp4, %sa: !lhs_scales, %sb: !by_rows, %acc: !acc, %p: i1) {
  // expected-error @below {{needs scales in the layout of scale atoms}}
  tilegpu.mma %a, %b scales(%sa, %sb : !lhs_scales, !by_rows) into %acc accumulate %p
      : !lhs_fp4, !rhs_fp4, !acc
  return
}

// -----

func.func @block_of_eight(%v: tensor<8x64xf4E2M1FN>) {
  // expected-error @below {{needs a sum for each 16 or 32 columns, but makes [8, 8] of [8, 64]}}
  %0 = tilegpu.block_dot %v, %v : tensor<8x64xf4E2M1FN> -> tensor<8x8xf32>
  return
}

// -----

func.func @pair_on_one_cta(%a: !lhs, %b: !rhs, %acc: !acc, %p: i1) {
  // expected-error @below {{must be 'pair' exactly if its kernel's cluster is}}
  tilegpu.mma pair %a, %b into %acc accumulate %p : !lhs, !rhs, !acc
  return
}

// -----

func.func @alone_in_a_pair(%a: !lhs, %b: !rhs, %acc: !acc, %p: i1) attributes {tilegpu.cluster = #tilegpu.cluster<parts = 2, pair = true>} {
  // expected-error @below {{must be 'pair' exactly if its kernel's cluster is}}
  tilegpu.mma %a, %b into %acc accumulate %p : !lhs, !rhs, !acc
  return
}

// -----

func.func @a_whole_factor_in_a_pair(%a: !lhs, %b: !rhs, %acc: !acc, %p: i1) attributes {tilegpu.cluster = #tilegpu.cluster<parts = 2, pair = true>} {
  // expected-error @below {{cannot multiply [128, 64] by [64, 32] into [128, 16]}}
  tilegpu.mma pair %a, %b into %acc accumulate %p : !lhs, !rhs, !acc
  return
}

// -----

func.func @eight_columns(%a: !lhs, %b: !rhs, %acc: !acc, %p: i1) {
  // expected-error @below {{computes a multiple of 16 of its columns, and of 32 in a pair}}
  tilegpu.mma %a, %b into %acc columns 8 accumulate %p : !lhs, !rhs, !acc
  return
}

// -----

func.func @more_columns_than_there_are(%a: !lhs, %b: !rhs, %acc: !acc, %p: i1) {
  // expected-error @below {{computes a multiple of 16 of its columns, and of 32 in a pair}}
  tilegpu.mma %a, %b into %acc columns 32 accumulate %p : !lhs, !rhs, !acc
  return
}

// -----

!sum = !tilegpu.buffer<128x32xf32, #tilegpu.layout<128x32, lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0], [64, 0]], column = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16]]>>
func.func @columns_in_a_pair(%a: !lhs, %b: !rhs, %acc: !sum, %p: i1) attributes {tilegpu.cluster = #tilegpu.cluster<parts = 2, pair = true>} {
  // expected-error @below {{computes a multiple of 16 of its columns, and of 32 in a pair}}
  tilegpu.mma pair %a, %b into %acc columns 16 accumulate %p : !lhs, !rhs, !sum
  return
}

// -----

!b = !tilegpu.buffer<64x512xf16, #tilegpu.layout<64x512, offset = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0], [8, 1], [16, 2], [32, 4], [0, 8], [0, 16], [0, 32], [0, 64], [0, 128], [0, 256]]>>
!sum = !tilegpu.buffer<128x512xf32, #tilegpu.layout<128x512, lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0], [64, 0]], column = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16], [0, 32], [0, 64], [0, 128], [0, 256]]>>
func.func @columns_of_two_instructions(%a: !lhs, %b: !b, %acc: !sum, %p: i1) {
  // expected-error @below {{takes 'pair' and 'columns' only up to N = 256}}
  tilegpu.mma %a, %b into %acc columns 384 accumulate %p : !lhs, !b, !sum
  return
}

// -----

!a = !tilegpu.buffer<128x16xf16, #scales>
!b = !tilegpu.buffer<16x16xf16, #halves_t>
func.func @copies_of_rows(%a: !a, %b: !b, %acc: !acc, %p: i1) {
  // expected-error @below {{needs a factor in tensor memory to have a row in each lane}}
  tilegpu.mma %a, %b into %acc accumulate %p : !a, !b, !acc
  return
}

// -----

!a = !tilegpu.buffer<128x16xf16, #acc>
!b = !tilegpu.buffer<16x16xf16, #halves_t>
func.func @scaled_from_tensor_memory(%a: !a, %b: !b, %sa: !lhs_scales, %sb: !rhs_scales, %acc: !acc,
    %p: i1) {
  // expected-error @below {{takes a factor from tensor memory only without scales}}
  tilegpu.mma %a, %b scales(%sa, %sb : !lhs_scales, !rhs_scales) into %acc accumulate %p : !a, !b, !acc
  return
}

// -----

func.func @deep_halves(%a: !lhs, %b: !rhs, %acc: !acc, %p: i1) {
  // expected-error @below {{can be deep only for FP4}}
  tilegpu.mma %a, %b into %acc deep accumulate %p : !lhs, !rhs, !acc
  return
}

// -----

func.func @past_the_last_step(%a: !lhs, %b: !rhs, %acc: !acc, %p: i1) {
  // expected-error @below {{has only 4 steps}}
  tilegpu.mma %a, %b into %acc step 4 accumulate %p : !lhs, !rhs, !acc
  return
}

// -----

func.func @keeps_several_steps(%a: !lhs, %b: !rhs, %acc: !acc, %p: i1) {
  // expected-error @below {{can use the collector only as one instruction}}
  tilegpu.mma %a, %b into %acc keeps accumulate %p : !lhs, !rhs, !acc
  return
}

// -----

func.func @reuses_another_step(%a: !lhs, %b: !rhs, %acc: !acc, %p: i1) {
  tilegpu.mma %a, %b into %acc step 0 keeps accumulate %p : !lhs, !rhs, !acc
  // expected-error @below {{must follow an MMA that keeps the same step of its left factor}}
  tilegpu.mma %a, %b into %acc step 1 reuses accumulate %p : !lhs, !rhs, !acc
  return
}
