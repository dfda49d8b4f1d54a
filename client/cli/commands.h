#pragma once

#include "client/cli/arguments.h"

namespace tilegraph::cli {

// server_commands.cc
Command Status, ModelLoad, ModelInfo, ModelList, ModelDrop, TensorPut, TensorGet, TensorDrop;

// graph_commands.cc
Command GraphLoad, GraphInfo, GraphList, GraphDrop, GraphSave, GraphUpdate;

// compute_commands.cc
Command Spmm, Infer, Score, Recommend, Spgemm, Eigs, Sddmm, Eval;

// publish.cc
Command PublishGraph, PublishModel;

// load_test.cc
Command LoadTest;

}  // namespace tilegraph::cli
