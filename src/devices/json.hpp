#pragma once

#include "base/json.hpp"
#include "devices/device.hpp"

// The JSON form of APIs and binaries. Bundles store these enum names, so they must not change.
namespace warpfold {

WARPFOLD_JSON_ENUM(Api, {cpu, "cpu"}, {cuda, "cuda"}, {hip, "hip"}, {opencl, "opencl"})
WARPFOLD_JSON_ENUM(BinaryFormat, {shared_object, "shared_object"}, {ptx, "ptx"}, {cubin, "cubin"},
                   {code_object, "code_object"}, {opencl_source, "opencl_source"},
                   {llvm_ir, "llvm_ir"})
WARPFOLD_JSON(Resources, registers, shared_bytes, spill_bytes)
WARPFOLD_JSON(Binary, format, bytes, resources)

}  // namespace warpfold
