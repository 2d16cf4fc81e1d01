#include "safetensors.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "ebb/core/create.hpp"
#include "ebb/io/detail/half.hpp"

namespace ebb::detail {

static_assert(std::endian::native == std::endian::little, "elements are read and written as they lie in memory");

namespace {

bool from_flag(std::uint8_t byte) { return byte != 0; }

template <class Integer>
std::int64_t from_integer(Integer number) {
    return number;
}

/// Converts `count` elements at the start of `data` in place, from the last, so that none is overwritten unread.
template <class From, auto convert>
void widen(void* data, Index count) {
    for (Index i = count; i-- > 0;) {
        From narrow{};
        std::memcpy(&narrow, static_cast<char*>(data) + i * Index{sizeof narrow}, sizeof narrow);
        const auto wide = convert(narrow);
        std::memcpy(static_cast<char*>(data) + i * Index{sizeof wide}, &wide, sizeof wide);
    }
}

struct StoredType {
    std::string_view name;
    std::uint64_t bytes;
    DType dtype;
    void (*decode)(void* data, Index count) = nullptr;
};

template <class Integer>
constexpr StoredType narrow_integer(std::string_view name) {
    return {name, sizeof(Integer), i64, widen<Integer, from_integer<Integer>>};
}

/// A dtype is written as the first row that has it.
constexpr std::array stored_types{
    StoredType{"F32", 4, f32},
    StoredType{"F64", 8, f64},
    StoredType{"BF16", 2, bf16},
    StoredType{"I64", 8, i64},
    StoredType{"U8", 1, u8},
    StoredType{"BOOL", 1, boolean, widen<std::uint8_t, from_flag>},
    StoredType{"F16", 2, f32, widen<std::uint16_t, from_half>},
    narrow_integer<std::int8_t>("I8"),
    narrow_integer<std::int16_t>("I16"),
    narrow_integer<std::int32_t>("I32"),
    narrow_integer<std::uint16_t>("U16"),
    narrow_integer<std::uint32_t>("U32"),
};

const StoredType* find_type(std::string_view name) {
    for (const StoredType& type : stored_types) {
        if (type.name == name) return &type;
    }
    return nullptr;
}

/// Nothing if it, or the product of the lengths other than 0, overflows.
std::optional<std::uint64_t> byte_count(const StoredTensor& stored, const StoredType& type) {
    std::int64_t product = 8;
    for (const std::uint64_t length : stored.shape) {
        if (length != 0 && __builtin_mul_overflow(product, length, &product)) return std::nullopt;
    }
    const bool empty = std::find(stored.shape.begin(), stored.shape.end(), 0) != stored.shape.end();
    return empty ? 0 : static_cast<std::uint64_t>(product) / 8 * type.bytes;
}

/// What a file that people mistake for safetensors really is.
const char* other_format(std::string_view start) {
    if (start.starts_with("PK\3\4"))
        return "a zip archive, as from torch.save; write it with safetensors.torch.save_file";
    if (start.starts_with("\x80\2\x8a\n")) return "a pickle; write it with safetensors.torch.save_file";
    if (start.starts_with("version ")) return "a Git LFS pointer; fetch the file that it points to";
    if (start.starts_with("\x1f\x8b")) return "gzip data; decompress it";
    if (start.starts_with("\x93NUMPY")) return "an npy file";
    return nullptr;
}

}  // namespace

std::string in_quotes(std::string_view text) {
    constexpr std::size_t limit = 200;
    std::string shown = "'";
    for (const char c : text.substr(0, limit)) {
        const auto byte = static_cast<unsigned char>(c);
        shown += byte < 32 || byte == 127 ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
    }
    return shown + (text.size() > limit ? "...'" : "'");
}

std::optional<DType> StoredTensor::dtype() const {
    const StoredType* known = find_type(type);
    return known != nullptr ? std::optional(known->dtype) : std::nullopt;
}

bool StoredTensor::has_shape(const Shape& other) const {
    const auto same = [](std::uint64_t a, Index b) { return std::cmp_equal(a, b); };
    return std::equal(shape.begin(), shape.end(), other.begin(), other.end(), same);
}

std::string StoredTensor::describe() const {
    return fmt::format("{} [{}]", dtype() ? type : in_quotes(type), fmt::join(shape, ", "));
}

SafetensorsReader::SafetensorsReader(const char* op, const std::filesystem::path& path) : file_(op, path) {
    header_ = parse_safetensors_header(file_, read_header());
    data_start_ = file_.size() - file_.remaining();
    check_layout();
}

std::string SafetensorsReader::read_header() {
    std::uint64_t length = 0;
    if (file_.size() < sizeof length) file_.fail("expected a safetensors file, got only {} bytes", file_.size());
    const std::string start = file_.read(sizeof length);
    std::memcpy(&length, start.data(), sizeof length);
    if (length > max_header_bytes || length > file_.remaining()) {
        if (const char* format = other_format(start)) file_.fail("expected a safetensors file, got {}", format);
        if (length <= max_header_bytes) {
            file_.fail("truncated: the header takes {} bytes, and the file has {} more", length, file_.remaining());
        }
        file_.fail("not a safetensors file: its header would take {} bytes, past the limit of {}", length,
                   max_header_bytes);
    }
    return file_.read(length);
}

void SafetensorsReader::check_layout() const {
    using Named = const std::pair<const std::string, StoredTensor>;
    std::vector<Named*> in_order;
    for (Named& named : header_.tensors) in_order.push_back(&named);
    std::sort(in_order.begin(), in_order.end(), [](Named* a, Named* b) {
        return std::tie(a->second.begin, a->second.end) < std::tie(b->second.begin, b->second.end);
    });

    // With no overlap, the tensors together cannot ask for more than the file holds.
    std::uint64_t position = 0;
    for (Named* named : in_order) {
        const auto& [name, stored] = *named;
        if (stored.begin != position || stored.end < stored.begin) {
            file_.fail("expected {} to start at byte {} of the data, got the offsets [{}, {}]", in_quotes(name),
                       position, stored.begin, stored.end);
        }
        const StoredType* type = find_type(stored.type);
        if (type != nullptr && byte_count(stored, *type) != stored.end - stored.begin) {
            file_.fail("{} is {}, which does not fit its {} bytes", in_quotes(name), stored.describe(),
                       stored.end - stored.begin);
        }
        position = stored.end;
    }
    if (position != file_.remaining()) {
        file_.fail("{}: the header lists {} bytes of data, and the file has {}",
                   position > file_.remaining() ? "truncated" : "too long", position, file_.remaining());
    }
}

Tensor SafetensorsReader::read(const std::string& name, const StoredTensor& stored, Residence residence) {
    const StoredType* type = find_type(stored.type);
    if (type == nullptr) file_.fail("{} is {}, a type that ebb does not read", in_quotes(name), stored.describe());
    if (stored.shape.size() > Shape::max_rank) {
        file_.fail("{} has {} axes, past the limit of {}", in_quotes(name), stored.shape.size(), Shape::max_rank);
    }
    const std::uint64_t start = data_start_ + stored.begin;
    if (residence == Residence::file && type->decode == nullptr && start % type->bytes == 0) {
        if (mapping_ == nullptr) mapping_ = file_.map();
        if (mapping_ != nullptr) {
            return over_memory(mapping_.get() + start, (stored.end - stored.begin) / type->bytes, stored.shape,
                               type->dtype, mapping_);
        }
    }
    Tensor tensor = uninitialised(stored.shape, type->dtype);
    if (tensor.size() == 0) return tensor;
    void* const data = data_of(storage_of(tensor));
    file_.seek(start);
    file_.read(data, stored.end - stored.begin);
    if (type->decode != nullptr) type->decode(data, tensor.size());
    return tensor;
}

void write_safetensors(const FileName& file, const std::map<std::string, Tensor>& tensors, Metadata metadata) {
    // The widest elements go first, so that each tensor is aligned for a reader that maps the file.
    SafetensorsHeader header{{}, std::move(metadata)};
    std::vector<std::string_view> payloads;
    std::uint64_t position = 0;
    for (std::size_t width = sizeof(std::max_align_t); width != 0; --width) {
        for (const auto& [name, tensor] : tensors) {
            if (element_bytes(tensor.dtype()) != width) continue;
            const auto is_own = [dtype = tensor.dtype()](const StoredType& type) { return type.dtype == dtype; };
            const auto* type = std::find_if(stored_types.begin(), stored_types.end(), is_own);
            if (type == stored_types.end()) file.fail("cannot hold {}, which is {}", in_quotes(name), tensor.dtype());
            const std::size_t bytes = static_cast<std::size_t>(tensor.size()) * width;
            header.tensors[name] = {
                std::string(type->name), {tensor.shape().begin(), tensor.shape().end()}, position, position + bytes};
            if (bytes != 0) payloads.emplace_back(in<char>(tensor), bytes);
            position += bytes;
        }
    }

    std::string text = format_safetensors_header(file, header);
    text.append(-text.size() % 8, ' ');
    const std::uint64_t length = text.size();
    if (length > max_header_bytes || tensors.size() + header.metadata.size() > max_header_entries) {
        file.fail("the header would pass its limit of {} bytes or {} entries; keep bulk data in tensors",
                  max_header_bytes, max_header_entries);
    }

    AtomicFile output(file.op, file.path);
    output.write(&length, sizeof length);
    output.write(text);
    for (const std::string_view payload : payloads) output.write(payload);
    output.commit();
}

}  // namespace ebb::detail
