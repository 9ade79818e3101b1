warpfold_test(warpfold_backends warpfold_emulator warpfold_measure)
add_dependencies(source_test fake_cuda)
target_compile_definitions(source_test PRIVATE WARPFOLD_FAKE_CUDA="$<TARGET_FILE:fake_cuda>")
