#pragma once

// Highway compiles a kernel's file once per instruction set, and picks one at run time. These add
// nothing that the kernels use. Include this before any of Highway's headers.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE)
