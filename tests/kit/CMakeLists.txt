# Debian's Python, since that is the one that its pytest is installed for. The kit itself runs with
# the PyTorch that the wheel's tests install.
add_test(NAME kit COMMAND /usr/bin/python3 -B -m pytest -q -rs ${CMAKE_CURRENT_SOURCE_DIR})
set(environment WARPFOLD=$<TARGET_FILE:warpfold> FAKE_CUDA=$<TARGET_FILE_DIR:fake_cuda>
    FAKE_SUM=$<TARGET_FILE:fake_sum> TORCH_PYTHON=${PROJECT_SOURCE_DIR}/build/venv/bin/python3)
set_tests_properties(kit PROPERTIES ENVIRONMENT "${environment}" FIXTURES_REQUIRED wheel TIMEOUT 900)

# Debian's Python skips this file, for want of PyTorch.
add_test(NAME kit.layer_peers COMMAND ${PROJECT_SOURCE_DIR}/build/venv/bin/python3 -B -m pytest -q -rs
         ${CMAKE_CURRENT_SOURCE_DIR}/layer_peers_test.py)
set_tests_properties(kit.layer_peers PROPERTIES FIXTURES_REQUIRED wheel)
