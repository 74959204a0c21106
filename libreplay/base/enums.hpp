#pragma once

// An enum whose values have names in files and on the command line is declared with
// BOOST_DESCRIBE_ENUM, or with BOOST_DEFINE_FIXED_ENUM_CLASS, which also defines it.

#include <array>
#include <optional>
#include <string_view>

#include <boost/describe/enum.hpp>
#include <boost/describe/enumerators.hpp>

namespace replay {

template <typename T>
concept NamedEnum = boost::describe::has_describe_enumerators<T>::value;

/// The enumerators' names, in the order of their values.
template <NamedEnum T>
inline constexpr auto enum_names =
    []<template <typename...> typename List, typename... Value>(List<Value...> /*enumerators*/) {
      return std::array<std::string_view, sizeof...(Value)>{Value::name...};
    }(boost::describe::describe_enumerators<T>());

template <NamedEnum T>
constexpr std::string_view name_of(T value) {
  return enum_names<T>.at(static_cast<size_t>(value));
}

template <NamedEnum T>
constexpr std::optional<T> enum_named(std::string_view name) {
  for (size_t i = 0; i < enum_names<T>.size(); ++i) {
    if (enum_names<T>[i] == name) return static_cast<T>(i);
  }
  return std::nullopt;
}

}  // namespace replay
