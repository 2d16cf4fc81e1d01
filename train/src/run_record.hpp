#pragma once

#include "course.hpp"

namespace ebb::detail {

/// What a run reads, and in what order. A checkpoint keeps it, so that a resume is known to be the same run.
struct DataRecord {
    DataRecord() = default;
    /// Reads the data, as `data_checksum` does.
    DataRecord(const FitCall& call, const FitOptions& options, const Course& course);

    /// Throws, naming `file` and the difference, unless a run that `saved` describes can go on as this one.
    void require_same(const DataRecord& saved, const std::filesystem::path& file, bool allow_other_data) const;
    void ebb_archive(Archive& archive);

    bool known = false;  ///< The checkpoints of the examples of ebb 0.1 have no such record.
    Index samples = 0, batch_size = 0, batches = 0, accumulate = 1, epoch_steps = 0;
    bool shuffle = false;
    std::uint64_t seed = 0;
    Index first_pass = 0;
    std::uint32_t checksum = 0;
    std::optional<std::uint32_t> validation_checksum{};
};

/// The best epoch so far, for early stopping. Unlike `EarlyStopping`, it leaves its options to the resuming call.
struct BestEpoch {
    void ebb_archive(Archive& archive);

    std::string monitor{};
    bool maximise = false;
    Index first_row = 0;  ///< Where the watch began: a resume may have started it, or changed what it watches.
    std::optional<Index> row{};
    double number = 0;
    std::vector<Tensor> weights{};
};

}  // namespace ebb::detail
