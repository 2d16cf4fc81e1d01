find_package(Python3 3.11 COMPONENTS Interpreter)
if(Python3_FOUND)
  add_test(NAME bench_driver
    COMMAND Python3::Interpreter -m unittest driver.driver_test driver.survey_test
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/bench)
endif()
