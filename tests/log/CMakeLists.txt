warpfold_test(warpfold_log)
target_compile_definitions(log_test PRIVATE
  WARPFOLD_LOG_VERSIONS="${CMAKE_CURRENT_SOURCE_DIR}/versions")
