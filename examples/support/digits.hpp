#pragma once

#include "ebb/io/mnist.hpp"
#include "support/run.hpp"

namespace examples {

inline const DataHelp digits_help{"The MNIST folder; otherwise the cache of ./run data, or else a small sample",
                                  "Images"};

/// The digits in the `folder` that `--data` names; else those where `./run data` puts them, or else the sample that
/// comes with ebb. It prints which.
ebb::Mnist load_digits(const std::filesystem::path& folder);

/// The first image of each class that has one, in order of class.
ebb::Tensor one_of_each(const ebb::LabelledImages& digits);

}  // namespace examples
