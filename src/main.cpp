#include "cli/cli.hpp"

int main(int argc, char** argv) { return warpfold::cli::main(argc, argv); }
