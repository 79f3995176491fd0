//===- quartile-lsp-server.cpp - Serve IR files to an editor --------------===//

#include "quartile/Compiler/Compiler.h"

int main(int argc, char **argv) {
  return quartile::runLanguageServer(argc, argv);
}
