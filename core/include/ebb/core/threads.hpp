#pragma once

namespace ebb {

/// Sets how many threads a kernel may use, for the whole process. Throws unless 1 <= count <= 1024.
/// The default is OpenMP's at the time: `omp_set_num_threads`, `OMP_NUM_THREADS`, or else the cores that the process
/// may run on. A child of `fork` keeps to one.
void set_threads(int count);

/// How many threads a kernel started from this thread may use.
int thread_count();

}  // namespace ebb
