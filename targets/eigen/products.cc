// linear, matmul and embedding.
#include "targets/eigen/dense.h"

namespace opsieve::eigen {

EIGEN_KERNEL(linear, kInt64)(Call& call) {
  return Accumulating<int64_t>(call, [&]<typename T> {
    Rows<T> y = Multiply(Load<T>(call.Input("input")), Transposed(Load<T>(call.Input("weight"))));
    if (call.Has("bias")) {
      const View bias = View(call.Input("bias")).BroadcastTo(call.Output().shape());
      y += Reshaped(Load<T>(bias), y.rows(), y.cols());
    }
    Store(call.Output(), y);
  });
}

OPSIEVE_BACKWARD(linear)(Call& call) {
  if (call.Grad("bias") && call.Input("bias").size() != call.Input("weight").shape(0)) {
    return call.Unsupported("a bias that is not one value a feature");
  }
  return Accumulating(call, [&]<typename T> {
    const Rows<T> x = Load<T>(call.Input("input"));
    const Rows<T> weight = Load<T>(call.Input("weight"));
    const Rows<T> g = Reshaped(Load<T>(Upstream(call)), x.rows(), weight.rows());
    if (const auto grad = call.Grad("input")) Store(*grad, Multiply(g, weight));
    if (const auto grad = call.Grad("weight")) Store(*grad, Multiply(Transposed(g), x));
    if (const auto grad = call.Grad("bias")) Store<T>(*grad, g.colwise().sum());
  });
}

EIGEN_KERNEL(matmul, kInt64)(Call& call) {
  return Accumulating<int64_t>(call, [&]<typename T> {
    const TensorView a = call.Input("input");
    const TensorView b = call.Input("other");
    const int64_t m = a.rank() > 1 ? a.shape(-2) : 1;
    const int64_t k = a.shape(-1);
    const int64_t n = b.rank() > 1 ? b.shape(-1) : 1;
    const auto batch =
        call.Output().shape().first(std::max<int64_t>(std::max(a.rank(), b.rank()) - 2, 0));
    const auto stack = [&](const View& view, int64_t rows, int64_t columns, int64_t trailing) {
      Sizes shape(batch.begin(), batch.end());
      shape.insert(shape.end(), {rows, columns});
      return Load<T>(view.BroadcastTo(shape, trailing));
    };
    const Rows<T> left = stack(a, m, k, 0);
    const Rows<T> right = stack(b, k, n, b.rank() > 1 ? 0 : 1);
    Rows<T> y(left.rows(), n);
    for (int64_t i = 0; i < Product(batch); ++i)
      y.middleRows(i * m, m) = Multiply<T>(left.middleRows(i * m, m), right.middleRows(i * k, k));
    Store(call.Output(), y);
  });
}

OPSIEVE_KERNEL(embedding, .dtypes = {kFloat64, kFloat32, kFloat16, kBFloat16},
               .options = "padding_idx", .strided_outputs = true)
(Call& call) {
  return Accumulating(call, [&]<typename T> {
    const Column<int64_t> rows = Load<int64_t>(call.Input("input"), 0);
    Store<T>(call.Output(), Load<T>(call.Input("weight"))(rows, Eigen::all));
  });
}

OPSIEVE_BACKWARD(embedding)(Call& call) {
  return Accumulating(call, [&]<typename T> {
    const Column<int64_t> rows = Load<int64_t>(call.Input("input"), 0);
    const Rows<T> g = Load<T>(Upstream(call));
    Rows<T> sums = Rows<T>::Zero(call.Input("weight").shape(0), g.cols());
    for (int64_t i = 0; i < rows.size(); ++i) sums.row(rows[i]) += g.row(i);
    if (call.Has("padding_idx"))
      sums.row((call.Int("padding_idx") + sums.rows()) % sums.rows()) = 0;
    Store(*call.Grad("weight"), sums);
  });
}

}  // namespace opsieve::eigen
