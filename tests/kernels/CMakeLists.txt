warpfold_test(warpfold_api nlohmann_json::nlohmann_json)
target_compile_definitions(kernels_test PRIVATE WARPFOLD_CC="${CMAKE_C_COMPILER}"
                           WARPFOLD_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
