foreach(part merge formats log_faults identity outputs)
  add_test(NAME exchange.${part} COMMAND /usr/bin/python3 -B -m pytest -q -rs
                                         ${CMAKE_CURRENT_SOURCE_DIR}/${part}_test.py)
  set_tests_properties(exchange.${part} PROPERTIES ENVIRONMENT WARPFOLD=$<TARGET_FILE:warpfold>
                       TIMEOUT 900)
endforeach()
