#pragma once

namespace ebb {

/// While on, in the whole process, the first op that makes a NaN or an infinity throws an `Error` with its name, in the
/// forward or the backward pass. It covers every tensor op and each tracked `Real`, and is several times slower.
void set_nan_check(bool on);

}  // namespace ebb
