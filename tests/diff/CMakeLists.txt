ebb_find_sources(sources .)
ebb_add_test(diff ${sources})
target_link_libraries(test_diff PRIVATE Eigen3::Eigen)

# What ebb/eigen.hpp refuses, in the order of the source. Each name is followed by the op that its message points to.
set(refusals SelfAdjointEigenSolver eigh EigenSolver eigh GeneralizedEigenSolver cholesky RealSchur eigh
  HouseholderQR qr ColPivHouseholderQR qr FullPivHouseholderQR qr CompleteOrthogonalDecomposition qr
  JacobiSVD svd BDCSVD svd SparseQR qr IncompleteLUT solve ConjugateGradient solve)
list(TRANSFORM refusals PREPEND "Real. use ebb::" REGEX "^[a-z]")
list(JOIN refusals ".*" refusals)
add_test(NAME eigen_refused COMMAND_EXPAND_LISTS
  COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only ${CMAKE_CURRENT_SOURCE_DIR}/eigen_refused.cxx
    "-I$<JOIN:$<TARGET_PROPERTY:test_diff,INCLUDE_DIRECTORIES>,;-I>")
set_tests_properties(eigen_refused PROPERTIES PASS_REGULAR_EXPRESSION "${refusals}")
