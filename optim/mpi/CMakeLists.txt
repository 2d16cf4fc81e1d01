# ebb::mpi: the one file that sees MPI. What a distributed run does is in ebb::ebb, behind `Communicator`.

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX GLOBAL)

add_library(ebb_mpi mpi.cpp)
add_library(ebb::mpi ALIAS ebb_mpi)
set_target_properties(ebb_mpi PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_include_directories(ebb_mpi PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(ebb_mpi PUBLIC ebb::ebb PRIVATE MPI::MPI_CXX)
ebb_optimise(ebb_mpi 2)
