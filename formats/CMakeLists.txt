add_present(arrays)

tilegraph_library(formats PUBLIC formats_arrays)
