#include <onnx/onnx_pb.h>

#include <bit>
#include <cstring>
#include <fstream>
#include <map>
#include <numeric>
#include <utility>

#include "absl/strings/numbers.h"
#include "core/codec.h"
#include "core/status.h"
#include "onnx_io/model.h"

namespace opsieve {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kMostBytes = uintmax_t{1} << 30;

void SetBits(Tensor& tensor, int64_t i, uint64_t bits) {
  if (!IsIntegral(tensor.dtype)) {
    tensor.values[i] = Decode(bits, tensor.dtype);
  } else {
    tensor.ints[i] = Wrap(static_cast<int64_t>(bits), tensor.dtype);
  }
}

// The value of a Constant that holds numbers, not a tensor.
std::optional<Tensor> ListedConstant(const onnx::AttributeProto& attr) {
  if (attr.name() == "value_float") return Tensor{.values = {attr.f()}};
  if (attr.name() == "value_int") return Tensor{.dtype = DType::kInt64, .ints = {attr.i()}};
  if (attr.name() == "value_floats")
    return Tensor{.shape = {attr.floats_size()},
                  .values = {attr.floats().begin(), attr.floats().end()}};
  if (attr.name() != "value_ints") return std::nullopt;
  return Tensor{.dtype = DType::kInt64,
                .shape = {attr.ints_size()},
                .ints = {attr.ints().begin(), attr.ints().end()}};
}

class ModelReader {
 public:
  explicit ModelReader(const fs::path& path)
      : folder_(fs::canonical(fs::absolute(path).parent_path())) {}

  absl::StatusOr<OnnxModel> Read(const onnx::ModelProto& proto) && {
    OnnxModel model{.opset = 0};
    for (const auto& opset : proto.opset_import()) {
      if (IsStandard(opset.domain())) model.opset = opset.version();
    }
    // A file that is cut between two fields still parses, and the opsets come last.
    if (model.opset == 0 || proto.graph().node().empty())
      return Error("is no ONNX model, or is cut short: it lacks nodes or an opset");
    if (model.opset < kOldestOpset)
      return Error("has opset ", model.opset, ", and the oldest that is read is ", kOldestOpset);
    for (const onnx::TensorProto& constant : proto.graph().initializer()) {
      OPSIEVE_ASSIGN_OR_RETURN(tensor, ReadTensor(constant));
      if (tensor) model.constants.Set(constant.name(), *std::move(tensor));
    }
    for (const onnx::SparseTensorProto& constant : proto.graph().sparse_initializer()) {
      OPSIEVE_ASSIGN_OR_RETURN(tensor, ReadSparse(constant));
      if (tensor) model.constants.Set(constant.values().name(), *std::move(tensor));
    }
    for (const onnx::ValueInfoProto& input : proto.graph().input()) {
      const auto& type = input.type().tensor_type();
      const std::optional<DType> dtype = DTypeOfOnnx(type.elem_type());
      if (!dtype || model.constants.Find(input.name()) != nullptr) continue;
      Shape& shape = model.inputs.Set(input.name(), {*dtype}).shape;
      for (const auto& axis : type.shape().dim())
        shape.push_back(axis.dim_value() > 0 ? axis.dim_value() : kOpenSize);
    }
    for (const onnx::NodeProto& node : proto.graph().node()) {
      OPSIEVE_ASSIGN_OR_RETURN(read, ReadNode(node));
      model.nodes.push_back(std::move(read));
    }
    return model;
  }

 private:
  static bool IsStandard(const std::string& domain) {
    return domain.empty() || domain == "ai.onnx";
  }

  absl::StatusOr<OnnxNode> ReadNode(const onnx::NodeProto& proto) {
    OnnxNode node{
        .type = (IsStandard(proto.domain()) ? "" : proto.domain() + ".") + proto.op_type(),
        .inputs = {proto.input().begin(), proto.input().end()},
        .outputs = {proto.output().begin(), proto.output().end()},
        .name = proto.name()};
    for (const onnx::AttributeProto& attr : proto.attribute()) {
      // A writer may leave out a field that is 0 or empty, so the type says which one it means.
      using Type = onnx::AttributeProto;
      if (attr.has_f() || attr.type() == Type::FLOAT) node.attrs.Set(attr.name(), double{attr.f()});
      if (attr.has_i() || attr.type() == Type::INT) node.attrs.Set(attr.name(), int64_t{attr.i()});
      if (attr.has_s()) node.attrs.Set(attr.name(), attr.s());
      if (!attr.ints().empty() || attr.type() == Type::INTS)
        node.attrs.Set(attr.name(), Ints(attr.ints().begin(), attr.ints().end()));
      if (node.type == "Constant") node.value = ListedConstant(attr);
      if (attr.has_sparse_tensor()) {
        OPSIEVE_ASSIGN_OR_RETURN(dense, ReadSparse(attr.sparse_tensor()));
        node.value = std::move(dense);
      }
      if (!attr.has_t()) continue;
      OPSIEVE_ASSIGN_OR_RETURN(tensor, ReadTensor(attr.t()));
      node.value = std::move(tensor);
    }
    return node;
  }

  absl::StatusOr<std::string> ExternalBytes(const onnx::TensorProto& proto, int64_t count) const {
    std::map<std::string, std::string> fields = {{"offset", "0"}};
    for (const auto& entry : proto.external_data()) fields[entry.key()] = entry.value();
    std::error_code missing;
    const fs::path file = fs::canonical(folder_ / fields["location"], missing);
    if (missing || !fs::is_regular_file(file))
      return Error("its external data ", fields["location"], " is missing");
    if (std::ranges::mismatch(folder_, file).in1 != folder_.end())
      return Error("its external data ", fields["location"],
                   " lies outside the model's folder, and is not read");
    int64_t offset = 0;
    std::string bytes(count, '\0');
    if (!absl::SimpleAtoi(fields["offset"], &offset) ||
        !std::ifstream(file, std::ios::binary).seekg(offset).read(bytes.data(), count))
      return Error("its external data ", fields["location"], " is cut short");
    return bytes;
  }

  absl::Status Count(const std::string& name, const Shape& shape) {
    double product = Rank(shape) <= kMaxRank ? 1 : kInf;
    for (const int64_t size : shape)
      product *= size < 0 ? kInf : static_cast<double>(std::max<int64_t>(size, 1));
    elements_ += product > kMaxElements ? 0 : Numel(shape);
    if (product <= kMaxElements && elements_ <= kMaxSpan) return absl::OkStatus();
    return Error("tensor ", name, " is past the limit of 2^26 elements, or of 2^28 in all");
  }

  // Each value has one flat index, or one for each axis.
  absl::StatusOr<std::optional<Tensor>> ReadSparse(const onnx::SparseTensorProto& proto) {
    OPSIEVE_ASSIGN_OR_RETURN(values, ReadTensor(proto.values()));
    OPSIEVE_ASSIGN_OR_RETURN(indices, ReadTensor(proto.indices()));
    if (!values || !indices) return std::nullopt;
    const Shape shape(proto.dims().begin(), proto.dims().end());
    OPSIEVE_RETURN_IF_ERROR(Count(proto.values().name(), shape));
    const Ints steps = indices->rank() == 1 ? Ints{1} : ContiguousStrides(shape);
    const absl::Status unfit =
        Error("tensor ", proto.values().name(), " has indices that do not fit");
    if (std::ssize(indices->ints) != values->numel() * Rank(steps)) return unfit;
    Tensor dense = Tensor::Zeros(values->dtype, shape);
    for (int64_t i = 0; i < values->numel(); ++i) {
      const uint64_t place =
          std::inner_product(steps.begin(), steps.end(), indices->ints.begin() + i * Rank(steps),
                             uint64_t{0}, std::plus<uint64_t>(), std::multiplies<uint64_t>());
      if (std::cmp_greater_equal(place, dense.numel())) return unfit;
      if (IsIntegral(dense.dtype)) {
        dense.ints[place] = values->ints[i];
      } else {
        dense.values[place] = values->values[i];
      }
    }
    return dense;
  }

  absl::StatusOr<std::optional<Tensor>> ReadTensor(const onnx::TensorProto& proto) {
    const std::optional<DType> dtype = DTypeOfOnnx(proto.data_type());
    if (!dtype) return std::nullopt;
    const Shape shape(proto.dims().begin(), proto.dims().end());
    OPSIEVE_RETURN_IF_ERROR(Count(proto.name(), shape));
    const int64_t count = Numel(shape);
    const int64_t width = ByteSize(*dtype);
    const bool external = proto.data_location() == onnx::TensorProto::EXTERNAL;
    OPSIEVE_ASSIGN_OR_RETURN(bytes,
                             external ? ExternalBytes(proto, count * width) : proto.raw_data());
    const bool listed =
        bytes.empty() && std::max({proto.float_data_size(), proto.double_data_size(),
                                   proto.int32_data_size(), proto.int64_data_size()}) == count;
    if (!listed && std::ssize(bytes) != count * width)
      return Error("tensor ", proto.name(), " does not have the values that its shape needs");
    Tensor tensor = Tensor::Zeros(*dtype, shape);
    for (int64_t i = 0; i < count; ++i) {
      uint64_t bits = 0;
      if (!listed) std::memcpy(&bits, &bytes[i * width], width);
      if (i < proto.int32_data_size()) bits = proto.int32_data(i);
      if (i < proto.int64_data_size()) bits = proto.int64_data(i);
      SetBits(tensor, i, bits);
      if (i < proto.float_data_size()) tensor.Set(i, proto.float_data(i));
      if (i < proto.double_data_size()) tensor.Set(i, proto.double_data(i));
    }
    return tensor;
  }

  fs::path folder_;
  int64_t elements_ = 0;
};

}  // namespace

absl::StatusOr<OnnxModel> ReadModel(const fs::path& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error) return Error("cannot be read: ", error.message());
  if (size > kMostBytes) return Error("is past the limit of 1 GiB");
  onnx::ModelProto proto;
  std::ifstream file(path, std::ios::binary);
  if (!proto.ParseFromIstream(&file)) return Error("is no ONNX model, or is cut short");
  return ModelReader(path).Read(proto);
}

}  // namespace opsieve
