# The modules share ebb::detail but never see each other, so two could define one name and the linker
# would silently keep either. This program does not build if they do: it includes all their private
# headers at once, and links all their objects.

set(links "")
add_executable(one_definition ${CMAKE_CURRENT_BINARY_DIR}/one_definition.cpp)
set(text "#include <ebb/ebb.hpp>\n")
foreach(module IN LISTS EBB_MODULES)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${module}/src/*.hpp)
  list(FILTER headers EXCLUDE REGEX /kernels/tuned/)
  foreach(header IN LISTS headers)
    string(APPEND text "#include \"${header}\"\n")
  endforeach()
  target_include_directories(one_definition PRIVATE ${PROJECT_SOURCE_DIR}/${module}/src)
  get_target_property(own_links ebb_${module} LINK_LIBRARIES)
  list(APPEND links ebb_${module} ${own_links})
endforeach()
get_property(objects GLOBAL PROPERTY EBB_OBJECTS)
target_sources(one_definition PRIVATE ${objects})
file(CONFIGURE OUTPUT one_definition.cpp CONTENT "${text}int main() {}\n")

target_link_libraries(one_definition PRIVATE ebb::ebb ${links})
ebb_optimise(one_definition 0)
