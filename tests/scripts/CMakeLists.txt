# Tests of ./run and its scripts. None of them builds or uses the network.

foreach(name data layering run)
  add_test(NAME script_${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.sh)
  set_tests_properties(script_${name} PROPERTIES LABELS uninstrumented SKIP_RETURN_CODE 77)
endforeach()

get_property(wide_objects GLOBAL PROPERTY EBB_WIDE_OBJECTS)
if(wide_objects AND NOT EBB_SANITIZE)
  add_test(NAME kernel_symbols COMMAND_EXPAND_LISTS
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/kernel_symbols.sh ${CMAKE_NM} ${wide_objects})
endif()
