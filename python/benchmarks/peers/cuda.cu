// Hand-written peers for work that memory bounds: an NVFP4 GEMV, and the bare
// read that no GEMV can beat.

#include <cuda_fp16.h>
#include <cuda_fp8.h>

constexpr int kMostThreads = 512;
constexpr unsigned kAllLanes = 0xffffffff;

// Data that is read once should not push the vector out of L1.
__device__ uint4 loadOnce(const uint4 *address) {
  uint4 value;
  asm("ld.global.nc.L1::no_allocate.v4.b32 {%0, %1, %2, %3}, [%4];"
      : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
      : "l"(address));
  return value;
}

// Each warp writes the sum of the words that it read, so that none can be
// skipped unnoticed.
template <int Loads>
__device__ void streamingRead(const uint4 *data, int count, unsigned *sums) {
  unsigned sum = 0;
  int span = Loads * blockDim.x;
  for (int first = blockIdx.x * span + threadIdx.x; first < count;
       first += gridDim.x * span) {
    uint4 inFlight[Loads] = {};
#pragma unroll
    for (int i = 0; i < Loads; ++i)
      if (int index = first + i * blockDim.x; index < count)
        inFlight[i] = loadOnce(data + index);
#pragma unroll
    for (uint4 words : inFlight)
      sum += words.x + words.y + words.z + words.w;
  }
  sum = __reduce_add_sync(kAllLanes, sum);
  if (int thread = blockIdx.x * blockDim.x + threadIdx.x; thread % 32 == 0)
    sums[thread / 32] = sum;
}

// Twice an e2m1 value is an integer, of a size in {0, 1, 2, 3, 4, 6, 8, 12}.
// Four codes are held as two words of bytes, and mean `plus - minus`.
struct Quad {
  unsigned plus, minus;
};

// To prmt, the top bit of a selector asks for the sign of the chosen byte. All
// of the table is positive, so a negative code comes out as zero.
__device__ unsigned sizesOfPositive(unsigned codes) {
  unsigned bytes;
  asm("prmt.b32 %0, %1, %2, %3;"
      : "=r"(bytes)
      : "n"(0x03020100), "n"(0x0c080604), "r"(codes));
  return bytes;
}

// Codes 4 * index to 4 * index + 3, of the 32.
__device__ Quad decode(const uint4 &codes, int index) {
  unsigned word = (&codes.x)[index / 2], shift = index % 2 * 16;
  return {sizesOfPositive(word >> shift),
          sizesOfPositive((word ^ 0x88888888) >> shift)};
}

// A bias on each byte keeps borrows from crossing into the next.
__device__ int signedBytes(Quad quad) {
  constexpr unsigned bias = 0x80808080;
  return (quad.plus + bias - quad.minus) ^ bias;
}

__device__ float2 widen(unsigned short twoScales) {
  return __half22float2(__nv_cvt_fp8x2_to_halfraw2(twoScales, __NV_E4M3));
}

// A CTA takes `Rows` rows, and its threads share out K in chunks of 32 codes,
// which are two blocks. blockIdx.y is the batch.
template <int Rows>
__device__ void gemv(const uint4 *matrix, const unsigned short *matrixScales,
                     const uint4 *vector, const unsigned short *vectorScales,
                     __half *out, int height, int chunks) {
  int top = blockIdx.y * height + blockIdx.x * Rows;
  float sums[Rows] = {};
  for (int chunk = threadIdx.x; chunk < chunks; chunk += blockDim.x) {
    uint4 codes[Rows];
    unsigned short scales[Rows];
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      int index = (top + row) * chunks + chunk;
      codes[row] = loadOnce(matrix + index);
      scales[row] = __ldg(matrixScales + index);
    }
    uint4 vectorCodes = __ldg(vector + blockIdx.y * chunks + chunk);
    float2 weight = widen(__ldg(vectorScales + blockIdx.y * chunks + chunk));
    int x[8];
#pragma unroll
    for (int i = 0; i < 8; ++i)
      x[i] = signedBytes(decode(vectorCodes, i));

#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      auto blockSum = [&](int firstQuad) {
        int plus = 0, minus = 0;
#pragma unroll
        for (int i = firstQuad; i < firstQuad + 4; ++i) {
          Quad quad = decode(codes[row], i);
          plus = __dp4a(int(quad.plus), x[i], plus);
          minus = __dp4a(int(quad.minus), x[i], minus);
        }
        return float(plus - minus);
      };
      float2 scale = widen(scales[row]);
      sums[row] = fmaf(scale.x * weight.x, blockSum(0), sums[row]);
      sums[row] = fmaf(scale.y * weight.y, blockSum(4), sums[row]);
    }
  }

  __shared__ float ofWarp[kMostThreads / 32][Rows];
#pragma unroll
  for (int row = 0; row < Rows; ++row) {
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2)
      sums[row] += __shfl_xor_sync(kAllLanes, sums[row], distance);
    if (threadIdx.x % 32 == 0)
      ofWarp[threadIdx.x / 32][row] = sums[row];
  }
  __syncthreads();
  if (threadIdx.x < Rows) {
    float total = 0;
    for (int warp = 0; warp < blockDim.x / 32; ++warp)
      total += ofWarp[warp][threadIdx.x];
    out[top + threadIdx.x] = __float2half(0.25f * total); // Both were doubled.
  }
}

// The cap on registers keeps more warps resident, and causes no spill.
#define DEFINE_KERNELS(N, REGISTERS)                                           \
  extern "C" __global__ __launch_bounds__(kMostThreads, 1) void read_##N(      \
      const uint4 *data, int count, unsigned *sums) {                          \
    streamingRead<N>(data, count, sums);                                       \
  }                                                                            \
  extern "C" __global__ __maxnreg__(REGISTERS) void gemv_##N(                  \
      const uint4 *matrix, const unsigned short *matrixScales,                 \
      const uint4 *vector, const unsigned short *vectorScales, __half *out,    \
      int height, int chunks) {                                                \
    gemv<N>(matrix, matrixScales, vector, vectorScales, out, height, chunks);  \
  }

DEFINE_KERNELS(2, 48)
DEFINE_KERNELS(4, 64)
DEFINE_KERNELS(8, 80)
