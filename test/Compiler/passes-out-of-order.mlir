// DEFINE: %{check} = quartile-opt %s --verify-diagnostics --tilegpu-set-target=target=sm_90a
// RUN: %{check} --tilegpu-size-rings
// RUN: %{check} --tilegpu-allocate
// RUN: %{check} --tilegpu-insert-barriers
// RUN: %{check} --tilegpu-explain

func.func @without_layouts() {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %x = arith.constant dense<1> : tensor<16x16xi32>
      // expected-error @below {{run --tilegpu-assign-layouts first}}
      %sums = tile.reduce %x axis 1 : (tensor<16x16xi32>) -> tensor<16xi32> {
      ^bb0(%a: i32, %b: i32):
        %sum = arith.addi %a, %b : i32
        tile.yield %sum : i32
      }
    }
  }
  return
}
