#include <algorithm>
#include <map>
#include <set>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/io/augment.hpp"
#include "ebb/io/detail/file.hpp"
#include "ebb/io/image.hpp"
#include "tables/cells.hpp"

namespace ebb {

namespace fs = std::filesystem;

namespace {

using detail::excerpt, detail::fail;

bool is_among(std::string_view text, std::initializer_list<std::string_view> all) {
    return std::find(all.begin(), all.end(), text) != all.end();
}

/// What a folder holds directly, sorted, without what is hidden or what archivers and file servers add.
struct Listing {
    explicit Listing(const fs::path& folder) {
        std::error_code error, broken_link;
        for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
            const std::string name = entry->path().filename();
            if (name.starts_with('.') || is_among(name, {"__MACOSX", "@eaDir"})) continue;
            // A broken link counts as a file, so that it is named when it is read. A pipe would never end.
            if (entry->is_directory(broken_link)) {
                folders.push_back(name);
            } else if (entry->is_regular_file(broken_link) || !entry->exists(broken_link)) {
                files.push_back(name);
            }
        }
        if (error) detail::FileName{"ImageFolder", folder}.fail("cannot list: {}", error.message());
        std::sort(folders.begin(), folders.end());
        std::sort(files.begin(), files.end());
    }

    std::vector<std::string> folders, files;
};

class ImageSearch {
public:
    explicit ImageSearch(const fs::path& root) : above_{real_path(root)} {}

    /// Adds what lies under `folder`. Links are followed, but not back to a folder above.
    void visit(const fs::path& folder) {
        const auto [place, is_new] = above_.insert(real_path(folder));
        if (!is_new) return;
        const Listing listing(folder);
        for (const std::string& name : listing.files) sort_out(folder / name);
        for (const std::string& name : listing.folders) visit(folder / name);
        above_.erase(place);
    }

    std::vector<fs::path> images, unreadable;

private:
    static fs::path real_path(const fs::path& folder) {
        std::error_code left_to_the_listing;
        return fs::canonical(folder, left_to_the_listing);
    }

    void sort_out(fs::path file) {
        const std::string kind = detail::fold_case(file.extension().string());
        if (is_among(kind, {".jpg", ".jpeg", ".jpe", ".jfif", ".png"})) {
            images.push_back(std::move(file));
        } else if (is_among(kind, {".avif", ".bmp", ".gif", ".heic", ".heif", ".jp2", ".jxl", ".pgm", ".ppm", ".tif",
                                   ".tiff", ".webp"})) {
            unreadable.push_back(std::move(file));
        }
    }

    std::set<fs::path> above_;
};

void require_valid(const ImageFolderOptions& options) {
    if (options.height < 0 || options.width < 0 || (options.height == 0) != (options.width == 0)) {
        fail("ImageFolder: expected a positive height and width, or neither, got {} by {}", options.height,
             options.width);
    }
    if (options.channels < 1 || options.channels > 4) {
        fail("ImageFolder: expected 1 to 4 channels, got {}", options.channels);
    }
    std::set<std::string_view> seen;
    for (const std::string& name : options.classes) {
        if (!seen.insert(name).second) fail("ImageFolder: expected each class once, got {} twice", excerpt(name));
    }
}

void require_all_readable(const fs::path& root, const std::vector<fs::path>& unreadable) {
    if (unreadable.empty()) return;
    fail(
        "ImageFolder: {}: expected JPEG or PNG images, got {}{}; convert them, or set .allow_skipping to leave them "
        "out",
        root.string(), unreadable[0].string(),
        unreadable.size() > 1 ? fmt::format(" and {} more", unreadable.size() - 1) : "");
}

/// Their images would be missing from a test's score, as when a class is new or its folder is spelled another way.
void require_no_images(const fs::path& root, const std::string& unlisted) {
    ImageSearch search(root);
    search.visit(root / unlisted);
    if (search.images.empty() && search.unreadable.empty()) return;
    fail("ImageFolder: {}: {} has images, but is not among .classes; add it, or set .allow_skipping to leave it out",
         root.string(), excerpt(unlisted));
}

}  // namespace

ImageFolder::ImageFolder(const fs::path& root, ImageFolderOptions options) : options_(std::move(options)) {
    require_valid(options_);
    std::vector<std::string>& classes = options_.classes;
    const bool given = !classes.empty();
    // File systems differ in how they spell accents.
    std::map<std::string, Index> label_of;
    for (Index i = 0; i < std::ssize(classes); ++i) label_of.emplace(detail::compose_accents(classes[i]), i);

    ImageSearch search(root);
    std::vector<Index> labels;
    for (const std::string& name : Listing(root).folders) {
        const auto known = label_of.find(detail::compose_accents(name));
        if (given && known == label_of.end()) {
            if (!options_.allow_skipping) require_no_images(root, name);
            continue;
        }
        search.visit(root / name);
        // Without this class, those after it would get other labels than they have in a folder that is complete.
        if (search.images.size() == labels.size() && !(given && options_.allow_skipping)) {
            fail("ImageFolder: {}: expected JPEG or PNG files for the class {}, got none; add some, or {}",
                 root.string(), excerpt(name), given ? "set .allow_skipping" : "list the true classes in .classes");
        }
        labels.resize(search.images.size(), given ? known->second : std::ssize(classes));
        if (!given) classes.push_back(name);
    }

    if (!options_.allow_skipping) require_all_readable(root, search.unreadable);
    if (labels.empty()) {
        fail("ImageFolder: {}: expected JPEG or PNG files in a subfolder for each {}, got none", root.string(),
             given ? "of .classes" : "class");
    }
    files_ = std::move(search.images);
    labels_ = tensor(labels, i64);
}

LabelledImages ImageFolder::batch(const std::vector<Index>& rows) const {
    for (const Index i : rows) {
        if (i < 0 || i >= size()) fail("ImageFolder: expected a row below {}, got {}", size(), i);
    }
    const Index height = options_.height, width = options_.width;
    if (rows.empty()) return {zeros({0, options_.channels, height, width}, u8), zeros({0}, i64)};

    constexpr double nanoseconds_for_a_thumbnail = 50'000;
    std::vector<Tensor> images(rows.size());
    detail::parallel_for(std::ssize(rows), nanoseconds_for_a_thumbnail, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            const Tensor image = read_image(files_[rows[i]], options_.channels, options_.image);
            images[i] = height == 0 ? image : resize_images(image, height, width);
        }
    });
    for (std::size_t i = 1; i < rows.size(); ++i) {
        if (images[i].shape() == images[0].shape()) continue;
        fail("ImageFolder: expected images of one size, got {} in {} and {} in {}; set .height and .width",
             images[0].shape(), files_[rows[0]].string(), images[i].shape(), files_[rows[i]].string());
    }
    return {stack(images), gather(labels_, rows)};
}

}  // namespace ebb
