#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ebb/core/tensor.hpp"

namespace ebb {

/// A name, and a number, a `Real` or a tensor of one element.
struct LoggedValue {
    LoggedValue(std::string label, const Real& x) : name(std::move(label)), number(value(x)) {}
    LoggedValue(std::string label, const Tensor& x)
        : LoggedValue(std::move(label), detail::only_element("LoggedValue", x)) {}

    std::string name;
    double number;
};

struct MetricsLogOptions {
    /// The last step that the checkpoint includes. Rows of later steps are dropped. 0 starts a new run.
    /// Unless it is given, so does a first row that goes back to a step which one of its names has reached.
    std::optional<Index> resume_step{};
};

/// Appends numbers to `metrics.csv` and to TensorBoard's event files, in one folder. A kill loses at most the row that
/// was being written. It is for one thread at a time.
class MetricsLog {
public:
    /// Makes the folder, or carries on with the log in it. A new run moves that log into a numbered subfolder, and logs
    /// where. Throws if another `MetricsLog` is writing there, or if `metrics.csv` is not such a log.
    explicit MetricsLog(const std::filesystem::path& folder, MetricsLogOptions options = {});
    MetricsLog(MetricsLog&&) noexcept;
    MetricsLog& operator=(MetricsLog&&) noexcept;
    ~MetricsLog();

    /// `log.add(step, {{"loss", loss}, {"lr", 0.1}})` writes one row. A new name gets a new column. Throws, and writes
    /// nothing, for a negative step, or a name that is blank, given twice, "step", or not one line of UTF-8.
    void add(Index step, const std::vector<LoggedValue>& metrics);

private:
    struct Files;
    std::unique_ptr<Files> files_;
};

}  // namespace ebb
