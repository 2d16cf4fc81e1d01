#pragma once

#include "ebb/core.hpp"
