#include "files/tensors.hpp"

#include <bit>
#include <charconv>

#include "ebb/io/detail/file.hpp"
#include "ebb/io/detail/half.hpp"

namespace ebb::detail::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "raw data are read and written as they lie");

Shape shape_of(const FileName& file, const ::onnx::TensorProto& proto) {
    if (proto.dims_size() > Shape::max_rank) {
        file.fail("'{}': expected at most {} axes, got {}", proto.name(), Shape::max_rank, proto.dims_size());
    }
    const Shape shape = std::vector(proto.dims().begin(), proto.dims().end());
    Index count = 1;
    for (const Index length : shape) {
        if (length < 0 || __builtin_mul_overflow(count, std::max<Index>(length, 1), &count) || count > most_elements) {
            file.fail("'{}': the shape {} is negative or overflows", proto.name(), shape);
        }
    }
    return shape;
}

}  // namespace

std::string element_name(Index type) {
    // Debian 12's ONNX has no names for the newer ones.
    const bool named = type >= 0 && type < 100 && ::onnx::TensorProto_DataType_IsValid(static_cast<int>(type));
    return "the element type " +
           (named ? std::string(::onnx::TensorProto_DataType_Name(static_cast<::onnx::TensorProto_DataType>(type)))
                  : std::to_string(type));
}

Tensor TensorReader::read(const ::onnx::TensorProto& proto) {
    if (proto.has_segment()) file_.fail("'{}': expected a whole tensor, got a segment of one", proto.name());
    const Shape shape = shape_of(file_, proto);
    const Index count = element_count(shape);
    bytes_ += count * element_bytes(widened(proto.data_type()).value_or(f64));
    if (bytes_ > max_bytes_) {
        file_.fail("expected at most {} bytes of tensors (.max_bytes), got more at '{}' {}", max_bytes_, proto.name(),
                   shape);
    }

    // The elements are `Saved`s end to end, or else in `listed`.
    const auto decode = [&]<class Saved>(Saved, const auto& listed, auto convert) {
        const bool external = proto.data_location() == ::onnx::TensorProto::EXTERNAL;
        const std::string outside = external ? external_bytes(proto, count * sizeof(Saved)) : "";
        const std::string_view raw = external ? std::string_view(outside) : proto.raw_data();
        if (raw.empty() ? listed.size() != count : raw.size() != count * sizeof(Saved)) {
            file_.fail("'{}': expected {} elements for the shape {}, got {}", proto.name(), count, shape,
                       raw.empty() ? listed.size() : raw.size() / sizeof(Saved));
        }
        using T = decltype(convert(Saved{}));
        Tensor x = uninitialised(shape, dtype_of<T>);
        T* elements = out<T>(x);
        for (Index i = 0; i < count; ++i) {
            Saved saved = raw.empty() ? static_cast<Saved>(listed[static_cast<int>(i)]) : Saved{};
            if (!raw.empty()) std::memcpy(&saved, &raw[i * sizeof saved], sizeof saved);
            elements[i] = convert(saved);
        }
        return x;
    };
    const auto same = [](auto number) { return number; };
    const auto widen = [](std::int64_t number) { return number; };
    const auto from_brain = [](std::uint32_t bits) { return std::bit_cast<float>(bits << 16); };
    const auto& narrow = proto.int32_data();
    switch (proto.data_type()) {
        case element::float32: return decode(float{}, proto.float_data(), same);
        case element::float64: return decode(double{}, proto.double_data(), same);
        case element::float16: return decode(std::uint16_t{}, narrow, from_half);
        case element::bfloat16: return decode(std::uint16_t{}, narrow, from_brain);
        case element::int64: return decode(std::int64_t{}, proto.int64_data(), same);
        case element::int32: return decode(std::int32_t{}, narrow, widen);
        case element::int16: return decode(std::int16_t{}, narrow, widen);
        case element::int8: return decode(std::int8_t{}, narrow, widen);
        case element::uint32: return decode(std::uint32_t{}, proto.uint64_data(), widen);
        case element::uint16: return decode(std::uint16_t{}, narrow, widen);
        case element::uint8: return decode(std::uint8_t{}, narrow, same);
        default: return decode(std::uint8_t{}, narrow, [](std::uint8_t byte) { return byte != 0; });
    }
}

std::string TensorReader::external_bytes(const ::onnx::TensorProto& proto, std::uint64_t count) const {
    namespace fs = std::filesystem;
    std::string location;
    std::uint64_t offset = 0, length = count;
    for (const auto& entry : proto.external_data()) {
        const std::string_view key = entry.key(), text = entry.value();
        if (key == "location") location = text;
        if (key != "offset" && key != "length") continue;
        const auto [end, error] = std::from_chars(text.begin(), text.end(), key == "offset" ? offset : length);
        if (error != std::errc{} || end != text.end()) file_.fail("'{}': its {} is not a number", proto.name(), key);
    }
    if (length != count) file_.fail("'{}': expected {} bytes of external data, got {}", proto.name(), count, length);

    // Links are followed first, so that none leads out either.
    std::error_code error;
    const fs::path folder = fs::canonical(fs::absolute(file_.path).parent_path(), error);
    const fs::path target = fs::weakly_canonical(folder / location, error), inside = target.lexically_relative(folder);
    if (error || location.find('\0') != std::string::npos || fs::path(location).is_absolute() || inside.empty() ||
        *inside.begin() == "..") {
        file_.fail("'{}': expected external data inside the model's folder, got '{}'", proto.name(), location);
    }
    InputFile data(file_.op, target);
    data.seek(offset);
    return data.read(count);
}

}  // namespace ebb::detail::onnx
