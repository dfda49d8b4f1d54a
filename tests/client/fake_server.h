#pragma once

#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tilegraph/v1/service.grpc.pb.h"

namespace tilegraph::client {

// A server on a free loopback port whose SpMM returns its input. It records what reaches it, and
// fails where a test tells it to.
class FakeServer final : public v1::Tilegraph::Service {
 public:
  using Context = grpc::ServerContext;

  struct Record {
    std::vector<std::string> calls;
    std::set<std::string> writers;  // the connections that chunks were accepted from
    std::vector<std::string> update_ids;
    std::string authorization;
    std::map<std::string, v1::Tensor> tensors;

    int64_t Count(std::string_view call) const { return std::ranges::count(calls, call); }
  };

  FakeServer() {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port_);
    server_ = builder.RegisterService(this).BuildAndStart();
  }
  ~FakeServer() override { Stop(); }

  int port() const { return port_; }
  std::string address() const { return absl::StrCat("127.0.0.1:", port_); }
  void Stop() { server_->Shutdown(std::chrono::system_clock::now()); }
  void SetServing(bool serving) { server_->GetHealthCheckService()->SetServingStatus("", serving); }

  Record record() const {
    const std::lock_guard lock(mutex_);
    return record_;
  }

  // Runs before every call, with the call's name. An error is the call's result.
  void Intercept(std::function<grpc::Status(const std::string&, const Context&)> intercept) {
    const std::lock_guard lock(mutex_);
    intercept_ = std::move(intercept);
  }

  grpc::Status CreateTensor(Context* context, const v1::CreateTensorRequest* request,
                            v1::Tensor* reply) override {
    return Handle("CreateTensor", *context, [&] {
      v1::Tensor tensor;
      tensor.set_type(request->type());
      *tensor.mutable_shape() = request->shape();
      tensor.set_data(std::string(request->size_bytes(), '\0'));
      *reply = Hold(std::move(tensor));
    });
  }

  grpc::Status WriteTensor(Context* context, const v1::WriteTensorRequest* request,
                           v1::WriteTensorResponse*) override {
    return Handle("WriteTensor", *context, [&] {
      v1::Tensor& tensor = record_.tensors.at(request->name());
      const absl::Cord before = tensor.data();
      absl::Cord after = before.Subcord(0, request->offset());
      after.Append(request->data());
      after.Append(before.Subcord(after.size(), before.size()));
      tensor.set_data(after);
      record_.writers.insert(context->peer());
    });
  }

  grpc::Status ReadTensor(Context* context, const v1::ReadTensorRequest* request,
                          v1::ReadTensorResponse* reply) override {
    return Handle("ReadTensor", *context, [&] {
      const v1::Tensor& tensor = record_.tensors.at(request->name());
      reply->set_data(tensor.data().Subcord(request->offset(), request->length()));
      *reply->mutable_tensor() = Reference(request->name());
    });
  }

  grpc::Status DropTensors(Context* context, const v1::DropTensorsRequest* request,
                           v1::DropTensorsResponse*) override {
    return Handle("DropTensors", *context, [&] {
      for (const std::string& name : request->names()) record_.tensors.erase(name);
    });
  }

  grpc::Status Spmm(Context* context, const v1::SpmmRequest* request,
                    v1::SpmmResponse* reply) override {
    return Handle("Spmm", *context, [&] {
      const v1::Tensor& x = request->x();
      const v1::Tensor& y = x.has_name() ? record_.tensors.at(x.name()) : x;
      *reply->mutable_y() = request->result().keep() || y.data().size() > 2 << 20 ? Hold(y) : y;
    });
  }

  grpc::Status UpdateGraph(Context* context, const v1::UpdateGraphRequest* request,
                           v1::GraphInfo*) override {
    {
      const std::lock_guard lock(mutex_);
      record_.update_ids.push_back(request->update_id());
    }
    return Handle("UpdateGraph", *context, [] {});
  }

  grpc::Status DropGraph(Context* context, const v1::DropGraphRequest*,
                         v1::DropGraphResponse*) override {
    return Handle("DropGraph", *context, [] {});
  }

 private:
  grpc::Status Handle(const std::string& call, const Context& context,
                      const std::function<void()>& work) try {
    const std::lock_guard lock(mutex_);
    record_.calls.push_back(call);
    const auto& metadata = context.client_metadata();
    if (const auto found = metadata.find("authorization"); found != metadata.end()) {
      record_.authorization.assign(found->second.data(), found->second.size());
    }
    grpc::Status status = intercept_ ? intercept_(call, context) : grpc::Status::OK;
    if (status.ok()) work();
    return status;
  } catch (const std::out_of_range&) {
    return {grpc::NOT_FOUND, "no such tensor"};
  }

  v1::Tensor Hold(v1::Tensor tensor) {
    const std::string name = absl::StrCat(port_, "-", record_.calls.size());
    record_.tensors[name] = std::move(tensor);
    return Reference(name);
  }

  v1::Tensor Reference(const std::string& name) const {
    const v1::Tensor& tensor = record_.tensors.at(name);
    v1::Tensor reference;
    reference.set_type(tensor.type());
    *reference.mutable_shape() = tensor.shape();
    reference.set_size_bytes(std::ssize(tensor.data()));
    reference.set_name(name);
    return reference;
  }

  int port_ = 0;
  mutable std::mutex mutex_;
  Record record_;
  std::function<grpc::Status(const std::string&, const Context&)> intercept_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace tilegraph::client
