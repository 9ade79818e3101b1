warpfold_test(warpfold_operator warpfold_formats)
target_compile_definitions(operator_test PRIVATE WARPFOLD_HERE="${CMAKE_CURRENT_SOURCE_DIR}")

add_test(NAME operator.tutorial COMMAND /usr/bin/python3 -B -m pytest -q -rs
                                        ${CMAKE_CURRENT_SOURCE_DIR}/tutorial_test.py)
set_tests_properties(operator.tutorial PROPERTIES ENVIRONMENT WARPFOLD=$<TARGET_FILE:warpfold>
                                                  TIMEOUT 900)
