#pragma once

#include <string>
#include <string_view>

#include "base/files.hpp"
#include "serving/model.hpp"

namespace replay::serving {

/// A key of a model file that holds more than one value, and so is not a ModelField.
struct CompoundKey {
  std::string_view key;
  std::string_view help;  // A model file keeps its line breaks.
};

inline constexpr CompoundKey step_time_key{
    "step_time",
    "A step takes max(floor + batch x (sqrt(requests) - 1), token x tokens)\n"
    "+ context x tokens held + attention x pairs, and prefill more if it prefills."};
inline constexpr CompoundKey calibration_key{
    "calibration",
    "The run that the step time was fitted to. A simulation says where it goes beyond it."};
inline constexpr CompoundKey unidentified_key{"unidentified",
                                              "The constants that the run did not determine."};
inline constexpr CompoundKey rivals_key{
    "rivals", "Other step times that fit as well. They set the band of an answer."};
inline constexpr CompoundKey notes_key{"notes", "What the calibration assumed or warned of."};

/// The text of a model file, with comments for the person who edits it.
std::string to_yaml(Model model);

/// Throws an Error that names `file`, the line and the field.
Model parse_model(const fs::path& file, const std::string& text);

}  // namespace replay::serving
