//===- Libdevice.cpp - NVIDIA's library of functions ----------------------===//

#include "Libdevice.h"

// NOLINTNEXTLINE(hicpp-no-assembler, portability-no-assembler)
asm(".pushsection .rodata\n"
    ".balign 16\n"
    "quartileLibdeviceStart:\n"
    ".incbin \"" QUARTILE_LIBDEVICE "\"\n"
    "quartileLibdeviceEnd:\n"
    ".popsection");

extern "C" {
[[gnu::visibility("hidden")]] extern const char quartileLibdeviceStart;
[[gnu::visibility("hidden")]] extern const char quartileLibdeviceEnd;
}

std::string_view quartile::getLibdevice() {
  return {&quartileLibdeviceStart, &quartileLibdeviceEnd};
}
