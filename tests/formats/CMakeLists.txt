warpfold_test(warpfold_formats)
target_compile_definitions(formats_test PRIVATE WARPFOLD_HERE="${CMAKE_CURRENT_SOURCE_DIR}")
