#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "ebb/io/mnist.hpp"

namespace ebb {

/// A JPEG or PNG file, whatever its name, as u8 [channels, height, width]. `channels` is 1 for grey, 2 for grey and
/// alpha, 3 for RGB or 4 for RGBA. As in torchvision, gamma, colour profiles and EXIF orientation are not applied.
/// Throws, naming the file, if it is truncated or corrupt, has more than 2^28 pixels, or has more than 100 scans.
Tensor read_image(const std::filesystem::path& path, int channels = 3);

struct ImageFolderOptions {
    Index height = 0, width = 0;         ///< Each image is resized to this. Unless given, they must be of one size.
    int channels = 3;                    ///< As for `read_image`.
    std::vector<std::string> classes{};  ///< The subfolders to read, in the order of their labels. Unless given, all.
};

/// A data set of the JPEG and PNG files under a folder, with a class for each subfolder. Classes and files are sorted
/// by name. Hidden files and folders, and files of other kinds, are left out.
class ImageFolder {
public:
    /// Lists the files, and reads none. Throws for a folder that cannot be listed, or if no class has an image.
    explicit ImageFolder(const std::filesystem::path& root, ImageFolderOptions options = {});

    Index size() const { return std::ssize(files_); }
    /// The name of each label.
    const std::vector<std::string>& classes() const { return options_.classes; }
    /// The file and the label of each row.
    const std::vector<std::filesystem::path>& files() const { return files_; }
    const Tensor& labels() const { return labels_; }

    /// Reads these rows, on several threads: images u8 [n, channels, height, width], and labels i64 [n]. Throws for a
    /// row that is out of range, and, naming the files, for a broken image or for two of different sizes.
    LabelledImages batch(const std::vector<Index>& rows) const;

private:
    ImageFolderOptions options_;
    std::vector<std::filesystem::path> files_;
    Tensor labels_;
};

}  // namespace ebb
