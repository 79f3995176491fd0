//===- Text.h - Strings for Python ------------------------------*- C++ -*-===//

#ifndef QUARTILE_PYTHON_SIMULATOR_TEXT_H
#define QUARTILE_PYTHON_SIMULATOR_TEXT_H

#include "llvm/ADT/StringRef.h"

#include <pybind11/pybind11.h>

namespace quartile::sim {

/// PTX and paths can hold any bytes.
inline pybind11::str toText(llvm::StringRef text) {
  return pybind11::bytes(text.data(), text.size())
      .attr("decode")("utf-8", "replace");
}

} // namespace quartile::sim

#endif // QUARTILE_PYTHON_SIMULATOR_TEXT_H
