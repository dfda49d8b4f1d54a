tilegraph_program(tilegraph-read-file formats)
