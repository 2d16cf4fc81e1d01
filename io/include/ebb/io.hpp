#pragma once

// Data sets, batches, file formats, images, metrics and progress.

#include "ebb/core.hpp"
#include "ebb/io/augment.hpp"
#include "ebb/io/batches.hpp"
#include "ebb/io/checkpoint.hpp"
#include "ebb/io/csv.hpp"
#include "ebb/io/idx.hpp"
#include "ebb/io/image.hpp"
#include "ebb/io/metrics.hpp"
#include "ebb/io/mnist.hpp"
#include "ebb/io/npy.hpp"
#include "ebb/io/npz.hpp"
#include "ebb/io/png.hpp"
#include "ebb/io/preprocess.hpp"
#include "ebb/io/progress.hpp"
#include "ebb/io/table.hpp"
#include "ebb/io/text.hpp"
