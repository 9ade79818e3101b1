function(fake_sum target driver control)
  add_library(${target} MODULE fake_sum.cpp)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${target} PRIVATE FAKE_CONTROL=${control})
  target_compile_options(${target} PRIVATE -fno-sanitize=thread)
  target_link_libraries(${target} PRIVATE ${driver})
endfunction()
fake_sum(fake_sum fake_cuda fake_cuda_control)
fake_sum(fake_hip_sum fake_hip7 fake_hip_control)

set(environment WARPFOLD=$<TARGET_FILE:warpfold> FAKE_CUDA=$<TARGET_FILE_DIR:fake_cuda>
    FAKE_SUM=$<TARGET_FILE:fake_sum> FAKE_HIP=$<TARGET_FILE_DIR:fake_hip7>
    FAKE_HIP_SUM=$<TARGET_FILE:fake_hip_sum> FAKE_NVRTC=$<TARGET_FILE:fake_nvrtc>)
# Debian's Python, since that is the one that its pytest is installed for.
foreach(part toolkits drivers contract bad_input processes kills limits saved inputs onnx replay ranges shards budget gpus
        help includes progress results merge t4 log_faults identity outputs kernels kernels_gpu)
  add_test(NAME cli.${part} COMMAND /usr/bin/python3 -B -m pytest -q -rs
                                    ${CMAKE_CURRENT_SOURCE_DIR}/${part}_test.py)
  set_tests_properties(cli.${part} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 900)
endforeach()
