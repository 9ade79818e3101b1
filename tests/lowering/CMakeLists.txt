add_library(lowering_rig STATIC rig.cpp draws.cpp family_draws.cpp family_operators.cpp formulas.cpp)
target_include_directories(lowering_rig PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(lowering_rig PUBLIC warpfold_backends warpfold_lowering warpfold_emulator warpfold_measure)

warpfold_test(lowering_rig)
target_compile_definitions(lowering_test PRIVATE WARPFOLD_SNAPSHOTS="${CMAKE_CURRENT_SOURCE_DIR}/snapshots")

add_executable(soak soak.cpp)
target_link_libraries(soak PRIVATE lowering_rig)
