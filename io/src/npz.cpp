#include "ebb/io/npz.hpp"

#include <zip.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <tuple>

#include "gzip.hpp"
#include "npy.hpp"
#include "tables/cells.hpp"

namespace ebb {
namespace {

using detail::excerpt, detail::FileName;

constexpr std::string_view array_suffix = ".npy";

template <auto release>
struct Releaser {
    void operator()(auto* handle) const { release(handle); }
};
using ZipArchive = std::unique_ptr<zip_t, Releaser<zip_discard>>;
using ZipEntry = std::unique_ptr<zip_file_t, Releaser<zip_fclose>>;
using ZipSource = std::unique_ptr<zip_source_t, Releaser<zip_source_free>>;

struct ZipError : zip_error_t {
    explicit ZipError(int code = ZIP_ER_OK) : zip_error_t{} { zip_error_init_with_code(this, code); }
    ZipError(const ZipError&) = delete;
    ZipError& operator=(const ZipError&) = delete;
    ~ZipError() { zip_error_fini(this); }

    std::string text() { return zip_error_strerror(this); }
};

ZipArchive open_archive(detail::InputFile& file) {
    const std::string start = file.read(std::min<std::uint64_t>(file.size(), 2));
    if (start == "\x93N") file.fail("expected an archive, got one array; use read_npy");
    if (start != "PK") file.fail("not an npz file");
    int code = ZIP_ER_OK;
    ZipArchive archive(zip_open(file.path.c_str(), ZIP_RDONLY, &code));
    if (!archive) file.fail("truncated or damaged: {}", ZipError(code).text());
    return archive;
}

using ZipEntries = std::map<std::string, zip_stat_t>;

/// By the names that NumPy gives them.
ZipEntries list_entries(zip_t* archive, const FileName& file) {
    ZipEntries entries;
    for (zip_int64_t i = 0, count = zip_get_num_entries(archive, 0); i < count; ++i) {
        zip_stat_t entry{};
        if (zip_stat_index(archive, i, 0, &entry) != 0) file.fail("damaged: {}", zip_strerror(archive));
        std::string_view name = entry.name;
        if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;
        if (name.ends_with(array_suffix)) name.remove_suffix(array_suffix.size());
        if (!entries.emplace(name, entry).second) file.fail("expected each name once, got {} twice", excerpt(name));
    }
    return entries;
}

ZipEntries choose_entries(const ZipEntries& all, const std::vector<std::string>& names, const FileName& file) {
    ZipEntries chosen;
    for (const std::string& name : names) {
        const auto found = all.find(name);
        if (found == all.end()) file.fail("no array is named {}", excerpt(name));
        chosen.insert(*found);
    }
    return chosen;
}

/// Throws unless the sizes that the archive claims are within the limit, and are such as its bytes could give.
void require_plausible(const ZipEntries& entries, const detail::InputFile& file, std::uint64_t max_bytes) {
    std::uint64_t packed = 0, unpacked = 0;
    for (const auto& [name, entry] : entries) {
        if (entry.comp_method != ZIP_CM_STORE && entry.comp_method != ZIP_CM_DEFLATE) {
            file.fail("expected {} stored or deflated, got zip's method {}", excerpt(name), entry.comp_method);
        }
        // The sum also catches entries that overlap, to unpack the same bytes over and over.
        const std::uint64_t ratio = entry.comp_method == ZIP_CM_STORE ? 1 : detail::max_deflate_ratio;
        if (entry.comp_size > file.size() - packed || entry.size / ratio > entry.comp_size) {
            file.fail("damaged: {} claims more bytes than the file can hold", excerpt(name));
        }
        if (entry.size > max_bytes - unpacked) {
            file.fail("expected at most {} bytes once unpacked, got more; set .max_bytes or .names", max_bytes);
        }
        packed += entry.comp_size;
        unpacked += entry.size;
    }
}

Tensor read_entry(zip_t* archive, const zip_stat_t& entry, const FileName& file) {
    const FileName place{file.op, fmt::format("{}: {}", file.path.string(), excerpt(entry.name))};
    const ZipEntry stream(zip_fopen_index(archive, entry.index, 0));
    if (!stream) place.fail("cannot read: {}", zip_strerror(archive));
    const auto read = [&](char* into, std::size_t count) {
        const zip_int64_t got = zip_fread(stream.get(), into, count);
        if (got < 0) place.fail("damaged: {}", zip_file_strerror(stream.get()));
        return static_cast<std::size_t>(got);
    };
    Tensor array = detail::decode_npy(place, entry.size, [&](char* into, std::size_t count) {
        if (read(into, count) != count) place.fail("damaged: expected {} bytes, got fewer", entry.size);
    });
    // libzip compares the checksum only when it is asked for more than there is.
    if (char extra = 0; read(&extra, 1) != 0) place.fail("damaged: expected {} bytes, got more", entry.size);
    return array;
}

/// libzip goes back to fill in sizes, which a pipe would not allow, so the archive is made in memory.
class ArchiveBuilder {
public:
    explicit ArchiveBuilder(const FileName& file) : file_(file) {
        ZipError error;
        bytes_.reset(zip_source_buffer_create(nullptr, 0, 0, &error));
        if (bytes_) archive_.reset(zip_open_from_source(bytes_.get(), ZIP_TRUNCATE, &error));
        if (!archive_) file_.fail("cannot start an archive: {}", error.text());
        zip_source_keep(bytes_.get());  // The archive has taken over the first reference.
    }

    /// The elements are not copied: `array` must last until `finish`.
    void add(const std::string& name, const Tensor& array, bool compress) {
        if (name.empty() || !detail::is_printable(name)) {
            file_.fail("expected a name of UTF-8 text, got {}", excerpt(name));
        }
        std::string& preamble = preambles_.emplace_back(detail::npy_preamble(array));
        const std::array<zip_buffer_fragment_t, 2> parts{
            {{reinterpret_cast<zip_uint8_t*>(preamble.data()), preamble.size()},
             {const_cast<zip_uint8_t*>(detail::in<zip_uint8_t>(array)),
              detail::byte_count(detail::storage_of(array))}}};
        ZipSource source(zip_source_buffer_fragment(archive_.get(), parts.data(), array.size() == 0 ? 1 : 2, 0));
        require(source != nullptr);
        const zip_int64_t index =
            zip_file_add(archive_.get(), (name + std::string(array_suffix)).c_str(), source.get(), ZIP_FL_ENC_UTF_8);
        require(index >= 0);
        std::ignore = source.release();

        // The level and the date are NumPy's. With a fixed date, the same arrays give the same file.
        constexpr zip_uint32_t level = 6;
        constexpr zip_uint16_t first_day_of_1980 = 0x21;
        require(zip_set_file_compression(archive_.get(), index, compress ? ZIP_CM_DEFLATE : ZIP_CM_STORE,
                                         compress ? level : 0) == 0);
        require(zip_file_set_dostime(archive_.get(), index, 0, first_day_of_1980, 0) == 0);
    }

    void finish(detail::AtomicFile& target) {
        // libzip writes nothing for an archive with no entries, which is an end record of zeros.
        if (preambles_.empty()) return target.write("PK\5\6" + std::string(18, '\0'));
        require(zip_close(archive_.get()) == 0);
        std::ignore = archive_.release();

        std::string block(std::size_t{1} << 20, '\0');
        zip_int64_t got = zip_source_open(bytes_.get());
        while (got >= 0 && (got = zip_source_read(bytes_.get(), block.data(), block.size())) > 0) {
            target.write(block.data(), got);
        }
        if (got < 0) file_.fail("cannot pack: {}", zip_error_strerror(zip_source_error(bytes_.get())));
    }

private:
    void require(bool succeeded) const {
        if (!succeeded) file_.fail("cannot pack: {}", zip_strerror(archive_.get()));
    }

    const FileName& file_;
    std::deque<std::string> preambles_;
    ZipSource bytes_;
    ZipArchive archive_;
};

}  // namespace

std::map<std::string, Tensor> read_npz(const std::filesystem::path& path, const NpzOptions& options) {
    detail::InputFile file("read_npz", path);
    const ZipArchive archive = open_archive(file);
    ZipEntries entries = list_entries(archive.get(), file);
    if (!options.names.empty()) entries = choose_entries(entries, options.names, file);
    require_plausible(entries, file, options.max_bytes);

    std::map<std::string, Tensor> arrays;
    for (const auto& [name, entry] : entries) arrays.emplace(name, read_entry(archive.get(), entry, file));
    return arrays;
}

void write_npz(const std::filesystem::path& path, const std::map<std::string, Tensor>& arrays,
               NpzWriteOptions options) {
    detail::AtomicFile file("write_npz", path);
    ArchiveBuilder builder(file);
    for (const auto& [name, array] : arrays) builder.add(name, array, options.compress);
    builder.finish(file);
    file.commit();
}

}  // namespace ebb
