add_executable(softmax_example ${PROJECT_SOURCE_DIR}/examples/softmax.c)
target_link_libraries(softmax_example PRIVATE warpfold_runtime m)
set_target_properties(softmax_example PROPERTIES LINKER_LANGUAGE CXX)  # For the sanitizers.

# The compiler is here to make bundles.
warpfold_test(warpfold_runtime_core warpfold_backends warpfold_lowering warpfold_measure ${CMAKE_DL_LIBS})
target_sources(runtime_test PRIVATE rig.cpp)
add_dependencies(runtime_test softmax_example fake_cuda fake_hip7)
target_compile_definitions(runtime_test PRIVATE
  WARPFOLD_BUILT="${PROJECT_BINARY_DIR}/tests/devices"
  WARPFOLD_VERSIONS="${CMAKE_CURRENT_SOURCE_DIR}/versions"
  WARPFOLD_EXAMPLE="$<TARGET_FILE:softmax_example>")

add_test(NAME RuntimeLibrary.IsSmallAndExportsOnlyItsApi
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/library.sh $<TARGET_FILE:warpfold_runtime>
                 ${PROJECT_SOURCE_DIR}/include/warpfold/runtime.h)
