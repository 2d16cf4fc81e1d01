#pragma once

#include <filesystem>

#include "ebb/io/mnist.hpp"

namespace examples {

/// Reads MNIST from `folder`; if that is empty, from where `./run data` puts it, or else the sample that comes with
/// ebb. It prints which.
ebb::Mnist load_digits(const std::filesystem::path& folder);

/// The first image of each class that has one, in order of class.
ebb::Tensor one_of_each(const ebb::LabelledImages& digits);

}  // namespace examples
