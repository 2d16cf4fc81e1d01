// The names in these archives are part of the file format.

#include "run_record.hpp"

#include "ebb/core/detail/base/atomic_file.hpp"
#include "ebb/core/detail/base/require.hpp"

namespace ebb::detail {

DataRecord::DataRecord(const FitCall& call, const FitOptions& options, const Course& course)
    : known(true), accumulate(options.accumulate), epoch_steps(course.epoch_steps()) {
    if (const BatchSchedule* schedule = call.training.schedule()) {
        samples = schedule->samples();
        batch_size = schedule->batch_size();
        batches = schedule->size();
        shuffle = schedule->shuffles();
        seed = schedule->seed();
        first_pass = schedule->pass();
    }
    // A data set may draw as it is read. Those draws must be the same each time, and must not be the run's.
    const Scoped fixed_draws(default_rng(), Rng{});
    checksum = call.training.checksum();
    if (call.validation != nullptr) validation_checksum = call.validation->checksum();
}

void DataRecord::require_same(const DataRecord& saved, const std::filesystem::path& file, bool allow_other_data) const {
    const FileName checkpoint{"fit", file};
    if (saved.samples != samples) {
        checkpoint.fail("it was trained on other data, of {} samples, and cannot go on with {}", saved.samples,
                        samples);
    }
    const auto require_equal = [&](const char* what, auto then, auto now) {
        if (then != now) checkpoint.fail("the run was started with {} {}, and cannot go on with {}", what, then, now);
    };
    require_equal("a batch size of", saved.batch_size, batch_size);
    require_equal("a count of batches, which .drop_last changes, of", saved.batches, batches);
    require_equal(".shuffle =", saved.shuffle, shuffle);
    require_equal(".accumulate =", saved.accumulate, accumulate);
    require_equal(".epoch_steps =", saved.epoch_steps, epoch_steps);
    if (allow_other_data) return;
    const char* const advice = "to go on all the same, set .allow_other_data";
    if (saved.checksum != checksum) checkpoint.fail("it was trained on other data; {}", advice);
    if (saved.validation_checksum != validation_checksum) checkpoint.fail("it was validated on other data; {}", advice);
}

void DataRecord::ebb_archive(Archive& archive) {
    if (archive.loading()) known = archive.has("samples");
    if (!known) return;
    archive("samples", samples);
    archive("batch_size", batch_size);
    archive("batches", batches);
    archive("accumulate", accumulate);
    archive("epoch_steps", epoch_steps);
    archive("shuffle", shuffle);
    archive("seed", seed);
    archive("first_pass", first_pass);
    archive("checksum", checksum);
    archive("validation_checksum", validation_checksum);
    require_count("fit", "the first pass", first_pass);
}

void BestEpoch::ebb_archive(Archive& archive) {
    if (archive.loading() && !archive.has("monitor")) return;
    archive("monitor", monitor);
    archive("maximise", maximise);
    archive("first_row", first_row);
    archive("row", row);
    archive("number", number);
    // One by one: a vector of tensors would be a tree, whose length and shapes a load must know beforehand.
    const auto name_of = [](std::size_t i) { return fmt::format("weights.{}", i); };
    if (archive.loading()) weights.clear();
    while (archive.loading() && archive.has(name_of(weights.size()))) weights.emplace_back();
    for (std::size_t i = 0; i < weights.size(); ++i) archive(name_of(i), weights[i]);
    require_count("fit", "the first row watched", first_row);
    require_count("fit", "the best row", row.value_or(0));
}

}  // namespace ebb::detail
