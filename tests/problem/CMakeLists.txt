warpfold_test(warpfold_problem nlohmann_json::nlohmann_json)
target_compile_definitions(problem_test PRIVATE WARPFOLD_HERE="${CMAKE_CURRENT_SOURCE_DIR}")
