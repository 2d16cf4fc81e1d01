#pragma once

// The safetensors container: a 64-bit length, a JSON header of that length, then the tensors' bytes end to end.
// Everything is little-endian and row-major.

#include <map>
#include <optional>
#include <vector>

#include "ebb/core/tensor.hpp"
#include "ebb/io/detail/file.hpp"

namespace ebb::detail {

inline constexpr std::uint64_t max_header_bytes = 100'000'000;
inline constexpr std::size_t max_header_entries = 1'000'000;

using Metadata = std::map<std::string, std::string>;

/// A tensor as the header describes it. It may be of a type or rank that ebb lacks.
struct StoredTensor {
    std::string type;
    std::vector<std::uint64_t> shape;
    std::uint64_t begin = 0, end = 0;
    std::size_t shard = 0;  ///< Which of several files has it.

    /// What it reads as, without loss.
    std::optional<DType> dtype() const;
    bool has_shape(const Shape& other) const;
    /// As in "F16 [2, 3]".
    std::string describe() const;
};

struct SafetensorsHeader {
    std::map<std::string, StoredTensor> tensors;
    Metadata metadata;
};

/// Throws unless `text` has the form of a header. Its memory is bounded by that of the entries it keeps.
SafetensorsHeader parse_safetensors_header(const FileName& file, std::string_view text);
/// Throws for a name that is not UTF-8.
std::string format_safetensors_header(const FileName& file, const SafetensorsHeader& header);
bool is_utf8(const std::string& text);

/// Where a tensor's elements are to be. Only those that are stored as ebb holds them, and aligned, can stay in the
/// file.
enum class Residence : bool { memory, file };

/// Reads the header and checks it against the file. Tensors are read only on request.
class SafetensorsReader {
public:
    SafetensorsReader(const char* op, const std::filesystem::path& path);

    SafetensorsHeader take_header() { return std::move(header_); }
    const FileName& file() const { return file_; }

    /// Throws for a type or rank that ebb lacks.
    Tensor read(const std::string& name, const StoredTensor& stored, Residence residence);

private:
    std::string read_header();
    void check_layout() const;

    InputFile file_;
    SafetensorsHeader header_;
    std::uint64_t data_start_ = 0;
    std::shared_ptr<const std::byte> mapping_;  ///< Made on first use.
};

void write_safetensors(const FileName& file, const std::map<std::string, Tensor>& tensors, Metadata metadata);

/// Text from a file in quotes, fit for a terminal: control characters are escaped, and a long text is cut short.
std::string in_quotes(std::string_view text);

}  // namespace ebb::detail
