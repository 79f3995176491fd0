//===- Libdevice.h - NVIDIA's library of functions --------------*- C++ -*-===//

#ifndef QUARTILE_COMPILER_LIBDEVICE_H
#define QUARTILE_COMPILER_LIBDEVICE_H

#include <string_view>

namespace quartile {

/// The bitcode that cmake/Libdevice.cmake found when Quartile was built.
std::string_view getLibdevice();

} // namespace quartile

#endif // QUARTILE_COMPILER_LIBDEVICE_H
