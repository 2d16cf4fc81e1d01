#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ebb/io/mnist.hpp"

namespace ebb {

/// What a file cannot say of itself. An error names the option when it is needed.
struct ImageOptions {
    /// The level of a 16-bit PNG that becomes 255, such as 65535 or 4095. Higher ones are an error. Unless it is given,
    /// so is any level that 8 bits would round.
    int white_level = 0;
    /// The grey, from 0 to 255, behind what is transparent when alpha is not asked for. Unless it is given that is
    /// white, and a picture that does not show on white is an error.
    std::optional<int> background{};
    /// Reads a JPEG with bytes left over after its pixels. Some cameras pad their files so, but damage looks the same.
    bool allow_padding = false;
};

/// A JPEG or PNG file, whatever its name, as u8 [channels, height, width], upright by its EXIF orientation. `channels`
/// is 1 for grey, 2 for grey and alpha, 3 for RGB or 4 for RGBA. As in torchvision, gamma and colour profiles are not
/// applied. Throws, naming the file, if it is truncated or corrupt, has more than 2^28 pixels, or has more than 100
/// scans.
Tensor read_image(const std::filesystem::path& path, int channels = 3, const ImageOptions& options = {});

struct ImageFolderOptions {
    Index height = 0, width = 0;         ///< Each image is resized to this. Unless given, they must be of one size.
    int channels = 3;                    ///< As for `read_image`.
    std::vector<std::string> classes{};  ///< The subfolders to read, in the order of their labels. Unless given, all.
    bool allow_skipping = false;         ///< Leaves out images in other formats, and in subfolders outside `classes`.
    ImageOptions image{};                ///< As for `read_image`.
};

/// A data set of the JPEG and PNG files under a folder, with a class for each subfolder. Classes and files are sorted
/// by name. Hidden files and folders, and files that are no images, are left out.
class ImageFolder {
public:
    /// Lists the files, and reads none. Throws for a folder that cannot be listed, a class's folder with no image,
    /// and images that would be left out, unless that is allowed.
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
