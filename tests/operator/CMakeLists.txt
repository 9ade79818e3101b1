warpfold_test(warpfold_operator)
target_compile_definitions(operator_test PRIVATE WARPFOLD_HERE="${CMAKE_CURRENT_SOURCE_DIR}")
