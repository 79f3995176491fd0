//===- quartile-translate.cpp - Write PTX or a manifest -------------------===//

#include "quartile/Compiler/Compiler.h"

int main(int argc, char **argv) {
  return quartile::runTranslateTool(argc, argv);
}
