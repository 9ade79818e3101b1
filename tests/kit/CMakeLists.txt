# Debian's Python, since that is the one that its pytest is installed for.
add_test(NAME kit COMMAND /usr/bin/python3 -B -m pytest -q -rs ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(kit PROPERTIES ENVIRONMENT WARPFOLD=$<TARGET_FILE:warpfold> TIMEOUT 900)
