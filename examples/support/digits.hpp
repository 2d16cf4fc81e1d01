#pragma once

#include "ebb/io/mnist.hpp"
#include "support/training.hpp"

namespace examples {

inline const DataHelp digits_help{"The MNIST folder; otherwise the cache of ./run data, or else a small sample",
                                  "Images"};

/// A run on MNIST, in epochs. The digits come from `--data`; else from where `./run data` puts them, or else from the
/// sample that comes with ebb. It prints which.
class DigitTraining : public Training {
public:
    DigitTraining(ebb::World& world, const Flags& flags, TrainingOptions& options);

    const ebb::Mnist& data() const { return data_; }

    template <class Model>
    void start(Model& model, ebb::Optimiser& opt) {
        Training::start(model, opt, course());
    }

    void end_step(double loss);

    /// Averages `measure(images, labels)` over the test set, prints the epoch's line, and saves.
    void end_epoch(const std::function<Metrics(const ebb::Tensor&, const ebb::Tensor&)>& measure);

private:
    Course course() const;

    ebb::Mnist data_;
};

/// The first image of each class that has one, in order of class.
ebb::Tensor one_of_each(const ebb::LabelledImages& digits);

}  // namespace examples
