#pragma once

#include <cstdint>
#include <string>
#include <vector>

inline std::string big_endian(std::uint32_t word) {
    return {static_cast<char>(word >> 24), static_cast<char>(word >> 16), static_cast<char>(word >> 8),
            static_cast<char>(word)};
}

/// An IDX file, whether or not `payload` fits the header.
inline std::string idx_bytes(std::uint8_t type, const std::vector<std::uint32_t>& lengths, const std::string& payload) {
    std::string bytes = big_endian(type << 8 | static_cast<std::uint32_t>(lengths.size()));
    for (const std::uint32_t length : lengths) bytes += big_endian(length);
    return bytes + payload;
}

inline std::string blank_digits(std::uint32_t count) {
    return idx_bytes(0x08, {count, 28, 28}, std::string(std::size_t{count} * 28 * 28, '\0'));
}

inline std::string digit_labels(std::uint32_t count, char label = 7) {
    return idx_bytes(0x08, {count}, std::string(count, label));
}
