#pragma once

namespace warpfold::cli {

// The whole command. Gives its exit status.
int main(int argc, char** argv);

}  // namespace warpfold::cli
