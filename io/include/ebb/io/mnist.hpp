#pragma once

#include <filesystem>
#include <vector>

#include "ebb/core/indexing.hpp"

namespace ebb {

/// Images and their classes, along the first axis. It is a data set for `batches`.
struct LabelledImages {
    Tensor images, labels;

    /// Throws unless there is one label for each image.
    Index size() const;
    LabelledImages batch(const std::vector<Index>& rows) const { return {gather(images, rows), gather(labels, rows)}; }
};

/// Images are u8 [n, 28, 28], 0 for the background; labels are i64 [n], from 0 to 9.
struct Mnist {
    LabelledImages train, test;
};

/// Reads the four IDX files of MNIST, or of a set in its mould such as Fashion-MNIST, under the names that the mirrors,
/// Kaggle and torchvision give them. Throws, naming the file, if one is missing, damaged, empty or of the wrong kind,
/// or if images and labels differ in number.
Mnist load_mnist(const std::filesystem::path& folder);

}  // namespace ebb
