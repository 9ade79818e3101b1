warpfold_test(warpfold_search Eigen3::Eigen)
target_compile_definitions(search_test PRIVATE WARPFOLD_SOURCE="${PROJECT_SOURCE_DIR}")
