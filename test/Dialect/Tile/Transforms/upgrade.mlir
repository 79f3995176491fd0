// RUN: quartile-opt %s | FileCheck %s
// RUN: quartile-opt %s --tile-upgrade | FileCheck %s

// CHECK: tile.view_load {{.*}}] confined used [48] evict<last> :
// CHECK: tile.load_scaled {{.*}}] evict<first> :
func.func @old_spellings(%v: !tile.view<1 x f32>, %values: !tile.view<2 x f4E2M1FN>,
                         %scales: !tile.view<2 x f8E4M3FN>, %i: i32) {
  %0 = tile.view_load %v[%i]
      {tile.evict = #tile.evict<last>, tile.unmasked = array<i1: true>, tile.used = array<i64: 48>}
      : !tile.view<1 x f32> -> tensor<64xf32>
  %1:2 = tile.load_scaled %values, %scales[%i, %i] {tile.evict = #tile.evict<first>}
      : !tile.view<2 x f4E2M1FN>, !tile.view<2 x f8E4M3FN>
     -> tensor<128x64xf4E2M1FN>, tensor<128x4xf8E4M3FN>
  return
}

// CHECK: @flags() attributes {tile.may_alias} {
func.func @flags() attributes {tile.may_alias, tile.no_tma = false} {
  return
}
