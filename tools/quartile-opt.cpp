//===- quartile-opt.cpp - Run passes on IR --------------------------------===//

#include "quartile/Compiler/Compiler.h"

int main(int argc, char **argv) { return quartile::runOptTool(argc, argv); }
