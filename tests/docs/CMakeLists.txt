# Builds and runs the C++ of README.md and docs/*.md. The target docs_<page> checks one page and
# test_docs all of them.

find_program(EBB_AWK NAMES awk gawk mawk REQUIRED)

# Fragments name things in order to show them, and show one name more than once.
add_compile_options(-Wno-shadow -Wno-unused -Wno-unused-parameter)
link_libraries(ebb::ebb Eigen3::Eigen)
ebb_add_precompiled(ebb_docs_headers ebb::ebb <ebb/ebb.hpp>)

add_custom_target(test_docs)

function(ebb_add_page page)
  file(STRINGS ${page} component REGEX "^<!-- cpp: needs [a-z]+ -->$")
  string(REGEX REPLACE ".* needs ([a-z]+) .*" "ebb::\\1" component "${component}")
  if(component AND NOT TARGET ${component})
    return()
  endif()

  cmake_path(GET page STEM name)
  string(TOLOWER docs_${name} name)
  set(extracted ${CMAKE_CURRENT_BINARY_DIR}/extracted/${name})
  file(REMOVE_RECURSE ${extracted})
  file(MAKE_DIRECTORY ${extracted})
  execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND
    ${EBB_AWK} -v stem=${extracted}/${name} -f ${CMAKE_CURRENT_SOURCE_DIR}/extract.awk ${page})

  add_custom_target(${name})
  add_dependencies(test_docs ${name})
  file(GLOB sources RELATIVE ${extracted} ${extracted}/*.cpp)
  foreach(source IN LISTS sources)
    # Copied only when it differs, so that editing one page does not rebuild the others.
    set(copy ${CMAKE_CURRENT_BINARY_DIR}/${source})
    file(COPY_FILE ${extracted}/${source} ${copy} ONLY_IF_DIFFERENT)
    cmake_path(GET source STEM stem)
    set(program ${stem}_program)
    add_executable(${program} EXCLUDE_FROM_ALL ${copy})
    ebb_optimise(${program} 0)
    add_custom_command(OUTPUT ${stem}.passed DEPENDS ${program} run.cmake
      COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:${program}> -DNAME=${stem} -DDATA=${PROJECT_SOURCE_DIR}/data
              -P ${CMAKE_CURRENT_SOURCE_DIR}/run.cmake)
    target_sources(${name} PRIVATE ${stem}.passed)
    if(component)
      target_link_libraries(${program} ${component})
    elseif(stem STREQUAL name) # A whole program must bring its own includes.
      ebb_reuse_precompiled(${program} ebb_docs_headers)
    endif()
  endforeach()
endfunction()

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages} extract.awk)
foreach(page IN LISTS pages)
  ebb_add_page(${page})
endforeach()

add_test(NAME docs COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target test_docs)
set_tests_properties(docs PROPERTIES LABELS uninstrumented RUN_SERIAL ON)
