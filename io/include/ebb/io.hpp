#pragma once

// Data sets, batches, file formats, images and progress.

#include "ebb/core.hpp"
