#pragma once

namespace warpfold::cli {

// Runs the `warpfold` command, and returns its exit status. This folder only turns flags into calls
// of the public API, and their results into text or JSON. It includes no other part of src/.
int main(int argc, char** argv);

}  // namespace warpfold::cli
