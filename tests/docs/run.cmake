# Runs PROGRAM in a folder of its own, which is empty but for the sample data, and notes that it passed.

file(REMOVE_RECURSE ${NAME}.run)
file(MAKE_DIRECTORY ${NAME}.run)
file(CREATE_LINK ${DATA} ${NAME}.run/data SYMBOLIC)
execute_process(COMMAND ${PROGRAM} WORKING_DIRECTORY ${NAME}.run TIMEOUT 300
  RESULT_VARIABLE status OUTPUT_QUIET ERROR_VARIABLE errors)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "the code of ${NAME} failed: ${status}\n${errors}")
endif()
file(REMOVE_RECURSE ${NAME}.run)
file(TOUCH ${NAME}.passed)
