tilegraph_library(tilegraph_common PUBLIC absl::status absl::statusor absl::strings absl::str_format
  absl::function_ref PRIVATE utf8_range::utf8_validity)
