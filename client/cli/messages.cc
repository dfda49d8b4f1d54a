#include "client/cli/messages.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "client/cli/text.h"

namespace tilegraph::cli {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// `i` is read only for a repeated field. The types are those that the API has.
Json FieldJson(const Message& m, const FieldDescriptor* field, int i) {
  const google::protobuf::Reflection& r = *m.GetReflection();
  const bool repeated = field->is_repeated();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL:
      return repeated ? r.GetRepeatedBool(m, field, i) : r.GetBool(m, field);
    case FieldDescriptor::CPPTYPE_INT32:
      return repeated ? r.GetRepeatedInt32(m, field, i) : r.GetInt32(m, field);
    case FieldDescriptor::CPPTYPE_INT64:
      return repeated ? r.GetRepeatedInt64(m, field, i) : r.GetInt64(m, field);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return repeated ? r.GetRepeatedDouble(m, field, i) : r.GetDouble(m, field);
    case FieldDescriptor::CPPTYPE_STRING:
      return repeated ? r.GetRepeatedString(m, field, i) : r.GetString(m, field);
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ToJson(repeated ? r.GetRepeatedMessage(m, field, i) : r.GetMessage(m, field));
    case FieldDescriptor::CPPTYPE_ENUM: {
      const std::string spelling =
          Spelling(repeated ? *r.GetRepeatedEnum(m, field, i) : *r.GetEnum(m, field));
      return spelling == "unspecified" ? Json() : Json(spelling);
    }
    default:
      return nullptr;
  }
}

}  // namespace

Json ToJson(const Message& message) {
  Json object = Json::object();
  for (int index = 0; index < message.GetDescriptor()->field_count(); ++index) {
    const FieldDescriptor* field = message.GetDescriptor()->field(index);
    Json& value = object[std::string(field->name())];
    value = field->is_repeated() ? Json::array() : FieldJson(message, field, 0);
    const int size = field->is_repeated() ? message.GetReflection()->FieldSize(message, field) : 0;
    for (int i = 0; i < size; ++i) value.push_back(FieldJson(message, field, i));
  }
  return object;
}

void PrintJson(const Json& json) {
  Out() << json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) << '\n';
}

std::string Spelling(const google::protobuf::EnumValueDescriptor& value) {
  // A value's name starts with the words of its enum's name.
  std::string_view name = value.name();
  for (auto words = std::ranges::count_if(value.type()->name(), absl::ascii_isupper); words > 0;
       --words) {
    name.remove_prefix(name.find('_') + 1);
  }
  return absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"_", "-"}});
}

}  // namespace tilegraph::cli
