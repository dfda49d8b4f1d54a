#pragma once

#include <google/protobuf/descriptor.h>
#include <google/protobuf/generated_enum_reflection.h>
#include <google/protobuf/message.h>

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

// The API's messages and enums as the command spells them.

namespace tilegraph::cli {

using Json = nlohmann::ordered_json;

// Every field under its own name. Protobuf's own mapping would turn 64-bit integers into strings.
Json ToJson(const google::protobuf::Message& message);

void PrintJson(const Json& json);

// METRIC_SMOOTH_L1 is "smooth-l1".
std::string Spelling(const google::protobuf::EnumValueDescriptor& value);

template <typename Enum>
std::string Spelling(Enum value)
  requires std::is_enum_v<Enum>
{
  const auto* known = google::protobuf::GetEnumDescriptor<Enum>()->FindValueByNumber(value);
  return known != nullptr ? Spelling(*known) : std::to_string(value);
}

// `spelling` is that of one of the enum's values.
template <typename Enum>
Enum Spelled(std::string_view spelling) {
  const google::protobuf::EnumDescriptor& type = *google::protobuf::GetEnumDescriptor<Enum>();
  int index = 0;
  while (Spelling(*type.value(index)) != spelling) ++index;
  return static_cast<Enum>(type.value(index)->number());
}

}  // namespace tilegraph::cli
