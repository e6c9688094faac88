// matmul on cuBLAS.
#include <cublas_v2.h>

#include <map>

#include "targets/cudnn/library.h"

namespace opsieve::gpu {
namespace {

void CheckBlas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw Call::Declined("out of GPU memory");
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) throw Call::Declined(cublasGetStatusName(status));
  throw std::runtime_error(cublasGetStatusName(status));
}

cublasHandle_t BlasHandle(const Call& call) {
  static auto* const handles = new std::map<int, cublasHandle_t>;
  int device = 0;
  Check(cudaGetDevice(&device));
  cublasHandle_t& handle = (*handles)[device];
  if (handle == nullptr) {
    CheckBlas(cublasCreate(&handle));
    // Otherwise the parts of a long sum may be added in 16 bits.
    CheckBlas(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
  }
  CheckBlas(cublasSetStream(handle, call.stream()));
  return handle;
}

// A stack of matrices. cuBLAS is column-major, so it sees a row-major matrix as its transpose.
struct Operand {
  Operand(Strided matrices, const Sizes& stack)
      : data(matrices.data), rows(matrices.shape.end()[-2]), columns(matrices.shape.back()) {
    const int64_t down = matrices.strides.end()[-2];
    const int64_t across = matrices.strides.back();
    by_rows = (columns == 1 || across == 1) && (rows == 1 || down >= columns);
    if (!by_rows && !((rows == 1 || down == 1) && (columns == 1 || across >= rows)))
      throw Call::Declined("a matrix that lies neither by rows nor by columns");
    leading = by_rows ? (rows == 1 ? columns : down) : (columns == 1 ? rows : across);
    Sizes shape = stack;
    shape.insert(shape.end(), {rows, columns});
    matrices = matrices.BroadcastTo(shape);
    for (int64_t axis = std::ssize(stack) - 1, inner = 1; axis >= 0; inner *= stack[axis--]) {
      if (stack[axis] == 1) continue;
      if (inner == 1) step = matrices.strides[axis];
      if (matrices.strides[axis] != step * inner)
        throw Call::Declined("batch axes that have no one stride");
    }
  }

  Operand Transposed() const {
    Operand other = *this;
    std::swap(other.rows, other.columns);
    other.by_rows = !by_rows;
    return other;
  }

  void* data;
  int64_t rows;
  int64_t columns;
  bool by_rows;
  int64_t leading;
  int64_t step = 0;
};

class MatMul {
 public:
  MatMul(const Call& call, bool tf32) : call_(call), tf32_(tf32) {
    if (call.Input("input").size() == 0 || call.Input("other").size() == 0)
      throw Call::Declined("an empty tensor");
    const Strided y = AsMatrices(call.Output(), true, true);
    stack_ = y.SizesOf(Range(0, y.rank() - 2));
  }

  Call::Status Forward() const {
    Multiply(Left(call_.Input("input")), Right(call_.Input("other")), Result(call_.Output()));
    return Call::Done();
  }

  Call::Status Backward() const {
    const Operand g = Result(call_.GradOutput());
    if (const auto grad = call_.Grad("input"))
      Multiply(g, Right(call_.Input("other")).Transposed(), Left(grad));
    if (const auto grad = call_.Grad("other"))
      Multiply(Left(call_.Input("input")).Transposed(), g, Right(grad));
    return Call::Done();
  }

 private:
  // Puts back the axis that a vector on the left or on the right lacks.
  Strided AsMatrices(Strided tensor, bool has_rows_of_left, bool has_columns_of_right) const {
    if (has_columns_of_right && call_.Input("other").rank() == 1)
      tensor = tensor.Unsqueeze(tensor.rank());
    if (has_rows_of_left && call_.Input("input").rank() == 1)
      tensor = tensor.Unsqueeze(tensor.rank() - 1);
    return tensor;
  }
  Operand Left(const Strided& tensor) const { return {AsMatrices(tensor, true, false), stack_}; }
  Operand Right(const Strided& tensor) const { return {AsMatrices(tensor, false, true), stack_}; }
  Operand Result(const Strided& tensor) const { return {AsMatrices(tensor, true, true), stack_}; }

  // y is row-major and cuBLAS is column-major, so this computes y^T = b^T a^T.
  void Multiply(const Operand& a, const Operand& b, const Operand& y) const {
    if (y.step == 0 && Product(stack_) > 1)
      throw Call::Declined("the gradient of an operand that broadcasts");
    constexpr std::array kTypes = {CUDA_R_64F, CUDA_R_32F, CUDA_R_16F, CUDA_R_16BF};
    const ElementType dtype = call_.Output().dtype();
    const cudaDataType type = kTypes.at(dtype);
    const cublasComputeType_t single = tf32_ ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    CheckBlas(cublasGemmStridedBatchedEx(
        BlasHandle(call_), b.by_rows ? CUBLAS_OP_N : CUBLAS_OP_T,
        a.by_rows ? CUBLAS_OP_N : CUBLAS_OP_T, Narrow(y.columns), Narrow(y.rows), Narrow(a.columns),
        Factor(1, dtype), b.data, type, Narrow(b.leading), b.step, a.data, type, Narrow(a.leading),
        a.step, Factor(0, dtype), y.data, type, Narrow(y.leading), y.step, Narrow(Product(stack_)),
        dtype == kFloat64 ? CUBLAS_COMPUTE_64F : single, CUBLAS_GEMM_DEFAULT));
  }

  const Call& call_;
  bool tf32_;
  Sizes stack_;
};

}  // namespace

OPSIEVE_KERNEL(matmul, .dtypes = {kFloat64, kFloat32, kFloat16, kBFloat16}, .device = kCuda,
               .name = "cublas")
(Call& call) { return MatMul(call, /*tf32=*/false).Forward(); }
OPSIEVE_BACKWARD(matmul)(Call& call) { return MatMul(call, /*tf32=*/false).Backward(); }

OPSIEVE_KERNEL(matmul, .dtypes = {kFloat32}, .device = kCuda, .accuracy = "tf32",
               .name = "cublas tf32")
(Call& call) { return MatMul(call, /*tf32=*/true).Forward(); }
OPSIEVE_BACKWARD(matmul)(Call& call) { return MatMul(call, /*tf32=*/true).Backward(); }

}  // namespace opsieve::gpu
