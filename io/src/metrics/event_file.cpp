// TensorBoard's format: TFRecord frames round protobuf `Event`s. The few fields needed are encoded here, which spares
// every program the protobuf library. Old files are never changed, since a running TensorBoard may be reading them.

#include "ebb/io/detail/event_file.hpp"

#include <bit>
#include <boost/crc.hpp>
#include <charconv>
#include <chrono>

namespace ebb::detail {
namespace {

template <class Unsigned>
std::string little_endian(Unsigned bits) {
    std::string bytes;
    for (; bytes.size() < sizeof bits; bits >>= 8) bytes += static_cast<char>(bits);
    return bytes;
}

std::string varint(std::uint64_t bits) {
    std::string bytes;
    for (; bits >= 0x80; bits >>= 7) bytes += static_cast<char>(bits | 0x80);
    return bytes + static_cast<char>(bits);
}

// A field starts with its number and its wire type.
std::string field(int number, Index x) { return varint(number << 3) + varint(x); }
std::string field(int number, double x) {
    return varint(number << 3 | 1) + little_endian(std::bit_cast<std::uint64_t>(x));
}
std::string field(int number, const std::string& x) { return varint(number << 3 | 2) + varint(x.size()) + x; }
std::string field(int number, float x) {
    return varint(number << 3 | 5) + little_endian(std::bit_cast<std::uint32_t>(x));
}

// The fields' numbers, from event.proto and summary.proto.
constexpr int event_wall_time = 1, event_step = 2, event_file_version = 3, event_summary = 5, event_session_log = 7;
constexpr int summary_value = 1, value_tag = 1, value_simple = 2, session_log_status = 1;
constexpr Index session_start = 1;

/// `bytes`, and their CRC-32C, masked as TFRecord does it.
std::string with_checksum(const std::string& bytes) {
    boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc;
    crc.process_bytes(bytes.data(), bytes.size());
    return bytes + little_endian<std::uint32_t>(std::rotr(static_cast<std::uint32_t>(crc.checksum()), 15) + 0xA282EAD8);
}

double unix_seconds() {
    return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string framed_event(Index step, const std::string& content) {
    const std::string event = field(event_wall_time, unix_seconds()) + field(event_step, step) + content;
    return with_checksum(little_endian<std::uint64_t>(event.size())) + with_checksum(event);
}

/// Files are read in the order of their names, so the time in a new one is put after the others', whatever the clock.
std::filesystem::path next_event_path(const std::filesystem::path& folder) {
    constexpr std::string_view prefix = "events.out.tfevents.";
    constexpr std::size_t digits = 10;
    auto seconds = static_cast<Index>(unix_seconds());
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
        const std::string name = entry->path().filename();
        if (!name.starts_with(prefix)) continue;
        const std::string time = name.substr(prefix.size(), digits);
        Index earlier = 0;
        std::from_chars(time.data(), time.data() + time.size(), earlier);
        seconds = std::max(seconds, earlier + 1);
    }
    return folder / fmt::format("{}{:0{}}.ebb", prefix, seconds, digits);
}

}  // namespace

EventFile::EventFile(const std::filesystem::path& folder, std::optional<Index> resume_step)
    : file_({"MetricsLog", next_event_path(folder)}) {
    std::string head = framed_event(0, field(event_file_version, "brain.Event:2"));
    if (resume_step) {
        // A session's start makes readers forget its step and all later ones. Some ignore the first that they meet.
        const std::string start =
            framed_event(*resume_step + 1, field(event_session_log, field(session_log_status, session_start)));
        head += start + start;
    }
    file_.replace(head);
}

void EventFile::add(Index step, const std::vector<LoggedValue>& metrics) {
    std::string summary;
    for (const auto& [name, number] : metrics) {
        summary += field(summary_value, field(value_tag, name) + field(value_simple, static_cast<float>(number)));
    }
    file_.append(framed_event(step, field(event_summary, summary)));
}

}  // namespace ebb::detail
